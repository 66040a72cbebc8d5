package record

import (
	"slices"
	"sync"
)

// Derive returns a function that gives what build makes of the current records
// of one kind. It builds again only after one of those has changed. The function
// fails while the view is known to be stale.
func Derive[T, Built any](v *View, kind string, build func(map[string]T) Built) func() (Built, error) {
	var (
		mu      sync.Mutex
		version = -1
		from    []Record
		built   Built
		err     error
	)
	return func() (Built, error) {
		mu.Lock()
		defer mu.Unlock()
		v.mu.Lock()
		all, current, stale := v.records, v.version, v.stale
		v.mu.Unlock()
		if stale != nil {
			var none Built
			return none, stale
		}
		if current == version {
			return built, err
		}
		records := slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return r.Kind != kind })
		if version < 0 || !slices.Equal(records, from) {
			var values map[string]T
			values, err = Decode[T](records, kind)
			if err == nil {
				built = build(values)
			}
		}
		version, from = current, records
		return built, err
	}
}

// ByName is [Derive] for the records of a kind as they are. It gives the same pointer until one of them changes.
func ByName[T any](view *View, kind string) func() (*map[string]T, error) {
	return Derive(view, kind, func(values map[string]T) *map[string]T { return &values })
}
