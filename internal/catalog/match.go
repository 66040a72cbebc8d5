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
	for _, e := range c.entries {
		for _, prefix := range e.headings {
			if strings.HasPrefix(ttaaii, strings.ToUpper(prefix)) {
				return Match{e, "heading " + prefix}, true
			}
		}
	}
	return Match{}, false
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
