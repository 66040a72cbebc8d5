package record

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A snapshot is all record bindings of a store at one time, with those that an unfinished write left.
// It never changes. The zero value is a store whose content is unknown.
type snapshot struct {
	bindings map[string]binding // by id
	// revision is the digest of the bindings. It names the marker.
	revision string
}

// A change leads from one snapshot to the next. It is also the body of a notice.
type change struct {
	From string    `json:"from"` // the revision that it applies to
	Add  []binding `json:"add"`
	// Remove holds ids, the oldest revision first, so that a crash never brings an older revision back.
	Remove []string `json:"remove"`
}

// An edit works out a change from the current snapshot.
type edit func(snapshot) change

func newSnapshot(bindings []binding) snapshot { return snapshot{}.apply(change{Add: bindings}) }

func (s snapshot) list() []binding { return slices.Collect(maps.Values(s.bindings)) }

func (s snapshot) apply(c change) snapshot {
	bindings := make(map[string]binding, len(s.bindings)+len(c.Add))
	maps.Copy(bindings, s.bindings)
	for _, b := range c.Add {
		bindings[b.id()] = b
	}
	for _, id := range c.Remove {
		delete(bindings, id)
	}
	ids := slices.Sorted(maps.Keys(bindings))
	return snapshot{bindings: bindings, revision: digest(strings.Join(ids, ""))}
}

// idsOf returns the bindings with the given keys, the oldest revision first.
func (s snapshot) idsOf(keys map[string]bool) []string {
	var ids []string
	for id, b := range s.bindings {
		if keys[b.Key] {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b string) int {
		return cmp.Compare(s.bindings[a].number("revision"), s.bindings[b].number("revision"))
	})
	return ids
}

// putting adds the next revision of each record, and removes all earlier ones. Of two with one name, the last counts.
func putting(records []Record) edit {
	return func(s snapshot) change {
		revisions := map[string]int64{}
		for _, b := range s.bindings {
			revisions[b.Key] = max(revisions[b.Key], b.number("revision"))
		}
		c := change{From: s.revision}
		keys := map[string]bool{}
		for _, r := range slices.Backward(records) {
			if keys[r.key()] {
				continue
			}
			keys[r.key()] = true
			r.Revision = revisions[r.key()] + 1
			c.Add = append(c.Add, r.bindings()...)
		}
		c.Remove = s.idsOf(keys)
		return c
	}
}

func deleting(kind string, names []string) edit {
	keys := map[string]bool{}
	for _, name := range names {
		keys[Record{Kind: kind, Name: name}.key()] = true
	}
	return func(s snapshot) change { return change{From: s.revision, Remove: s.idsOf(keys)} }
}
