package alarm

import (
	"slices"
	"strings"
	"unicode"
)

// mostNews is how many ways of one trouble are remembered.
const mostNews = 8

// News tells a message that is worth logging from one that only says the same again.
type News []string

// Is reports whether text differs from the last few in more than its figures, such as ports and counts.
func (n *News) Is(text string) bool {
	gist := strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
	if slices.Contains(*n, gist) {
		return false
	}
	*n = append((*n)[max(len(*n)-mostNews+1, 0):], gist)
	return true
}
