package catalog

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Match is an entry and, in words, the rule that chose it.
type Match struct {
	Entry
	Rule string
}

// ByName finds the entry for a file name, in any letter case. regional says that the name is a regional station's.
func (c *Catalog) ByName(name string, regional bool) (Match, bool) {
	name = strings.ToUpper(name)
	for i := range c.entries {
		e := &c.entries[i]
		if e.regional && !regional {
			continue
		}
		for _, pattern := range e.names {
			if ok, _ := path.Match(strings.ToUpper(pattern), name); ok { // patterns were checked on loading
				return Match{*e, "name " + pattern}, true
			}
		}
	}
	return Match{}, false
}

// ByHeading finds the entry for a bulletin's TTAAii.
func (c *Catalog) ByHeading(ttaaii string) (Match, bool) {
	return c.byWord("heading ", ttaaii, func(e *Entry) []string { return e.headings }, hasPrefixFold)
}

// ByRoot finds the entry for the root element of an XML document, named without its namespace.
func (c *Catalog) ByRoot(root string) (Match, bool) {
	return c.byWord("XML root ", root, func(e *Entry) []string { return e.roots }, strings.EqualFold)
}

// ByClass finds the entry that stands in for the unknown kinds of a class, by the class's word in a file name.
func (c *Catalog) ByClass(class string) (Match, bool) {
	return c.byWord("class ", class, func(e *Entry) []string { return e.classes }, strings.EqualFold)
}

// byWord finds the first entry with a pattern that fits the word.
func (c *Catalog) byWord(
	rule, word string, patterns func(*Entry) []string, fits func(word, pattern string) bool,
) (Match, bool) {
	if word == "" {
		return Match{}, false
	}
	for i := range c.entries {
		for _, pattern := range patterns(&c.entries[i]) {
			if fits(word, pattern) {
				return Match{c.entries[i], rule + pattern}, true
			}
		}
	}
	return Match{}, false
}

func hasPrefixFold(word, prefix string) bool {
	return len(word) >= len(prefix) && strings.EqualFold(word[:len(prefix)], prefix)
}

// ByCategory finds the entry for the data category in section 1 of a BUFR message.
func (c *Catalog) ByCategory(category int) (Match, bool) {
	for _, e := range c.entries {
		if slices.Contains(e.categories, category) {
			return Match{e, fmt.Sprintf("BUFR category %d", category)}, true
		}
	}
	return Match{}, false
}
