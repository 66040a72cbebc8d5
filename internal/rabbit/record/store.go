package record

import (
	"fmt"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// A Store is the records of one topic.
type Store struct {
	API *management.Client
	// Exchange is the topic's state exchange, and Control its control exchange.
	Exchange, Control string
}

// List returns all records.
func (s Store) List() ([]Record, error) {
	_, records, err := s.read()
	return records, err
}

func (s Store) read() ([]rabbithole.BindingInfo, []Record, error) {
	bindings, err := s.API.ListExchangeBindingsWithSource(s.API.VHost, s.Exchange)
	if err == nil && len(bindings) == 0 { // The API gives the same answer for an exchange that does not exist.
		_, err = s.API.GetExchange(s.API.VHost, s.Exchange)
	}
	if management.IsNotFound(err) {
		return nil, nil, fmt.Errorf(
			"the exchange %s is missing in the virtual host %s; \"metctl topology apply\" creates it",
			s.Exchange,
			s.API.VHost,
		)
	}
	if err != nil {
		return nil, nil, s.API.Explain("read the records on "+s.Exchange, err)
	}
	records, err := FromBindings(bindings)
	return bindings, records, err
}

// Load returns the records of one kind, by name.
func Load[T any](s Store, kind string) (map[string]T, error) {
	records, err := s.List()
	if err != nil {
		return nil, err
	}
	return Decode[T](records, kind)
}

// A Writer is a [Store], or a server's [View] of one.
type Writer interface{ Put(...Record) error }

// Save stores one value, durably.
func Save[T any](s Writer, kind, name string, value T) error {
	r, err := New(kind, name, value)
	if err != nil {
		return err
	}
	return s.Put(r)
}

// Put adds or replaces records, durably. Running servers see them within
// half a minute, or once [Store.Announce] returns.
func (s Store) Put(records ...Record) error {
	bindings, stored, err := s.read()
	if err != nil {
		return err
	}
	revisions := map[string]int64{}
	for _, r := range stored {
		revisions[r.key()] = r.Revision
	}
	keys := map[string]bool{}
	for _, r := range records {
		r.Revision, keys[r.key()] = revisions[r.key()]+1, true
		if err := management.Done(s.API.DeclareBinding(s.API.VHost, r.Binding(s.Exchange))); err != nil {
			return s.API.Explain("store the "+r.Kind+" "+r.Name, err)
		}
	}
	return s.unbind(bindings, keys)
}

// Delete removes records of one kind, if they exist.
func (s Store) Delete(kind string, names ...string) error {
	bindings, _, err := s.read()
	if err != nil {
		return err
	}
	keys := map[string]bool{}
	for _, name := range names {
		keys[Record{Kind: kind, Name: name}.key()] = true
	}
	return s.unbind(bindings, keys)
}

func (s Store) unbind(bindings []rabbithole.BindingInfo, keys map[string]bool) error {
	for _, b := range bindings {
		if !keys[b.RoutingKey] {
			continue
		}
		if err := management.Done(s.API.DeleteBinding(s.API.VHost, b)); err != nil && !management.IsNotFound(err) {
			return s.API.Explain("remove the record "+b.RoutingKey, err)
		}
	}
	return nil
}
