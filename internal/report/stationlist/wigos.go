package stationlist

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	wigosID = regexp.MustCompile(`\b\d+-\d+-\d+-[0-9A-Z]+`)
	// wmoWIGOS is an identifier that wraps a five-digit station. Reports carry only those digits.
	wmoWIGOS = regexp.MustCompile(`^0-2000\d-0-(\d{5})$`)
	primary  = regexp.MustCompile(`^\W*PRIMARY`)
)

// parseWIGOS returns a cell's identifiers as reports carry them. The one that OSCAR marks "|primary" comes first.
func parseWIGOS(text string) []string {
	text = normal(text)
	var ids []string
	for _, at := range wigosID.FindAllStringIndex(text, -1) {
		id := wmoWIGOS.ReplaceAllString(text[at[0]:at[1]], "$1")
		if primary.MatchString(text[at[1]:]) {
			ids = slices.Insert(ids, 0, id)
		} else {
			ids = append(ids, id)
		}
	}
	return ids
}

func isWIGOS(text string) bool { return wigosID.MatchString(normal(text)) }

// isFullStation is false for a number so short that it is as likely a row's.
func isFullStation(text string) bool {
	_, err := ParseID(text)
	return err == nil && len(text) >= len("58847")
}

func hasNoDigit(text string) bool { return !strings.ContainsAny(normal(text), "0123456789") }

// addAliases makes a station known by its other identifiers.
func (l *List) addAliases(s *Station, ids []string) error {
	for _, id := range ids {
		other, taken := l.aliases[id]
		if taken && other != s.ID {
			return fmt.Errorf("%s is given to both %s and %s", id, other, s.ID)
		}
		if !taken && id != s.ID {
			l.aliases[id], s.WIGOS = s.ID, append(s.WIGOS, id)
		}
	}
	return nil
}

// StationOf returns the station to which the list maps a WIGOS identifier. Any other identifier is returned as it is.
func (l *List) StationOf(id string) string {
	if s := l.Find(id); s != nil {
		return s.ID
	}
	return id
}
