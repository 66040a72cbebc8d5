package record

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
)

func (s Store) listBindings() ([]rabbithole.BindingInfo, error) {
	listed, err := s.API.ListExchangeBindingsWithSource(s.API.VHost, s.Exchange)
	if err == nil && len(listed) == 0 { // The API gives the same answer for an exchange that does not exist.
		_, err = s.API.GetExchange(s.API.VHost, s.Exchange)
	}
	if management.IsNotFound(err) {
		return nil, fmt.Errorf("the exchange %s is missing in the virtual host %s; "+
			"\"metctl topology apply\" creates it", s.Exchange, s.API.VHost)
	}
	return listed, s.API.Explain("read the records on "+s.Exchange, err)
}

// read returns a snapshot that was current during the call, and marks it if it has no marker.
// It takes the lock only once the API has answered, so that an API that hangs holds up no writer.
func (s Store) read(ctx context.Context) (snapshot, error) {
	listed, err := s.listBindings()
	if err != nil {
		return snapshot{}, err
	}
	found, markers, err := s.withMarkers(listed)
	if err != nil || slices.Equal(markers, []string{s.marker(found.revision)}) {
		return found, err
	}
	err = s.locked(ctx, func(conn *broker.Conn, lock string) error {
		found, err = s.mark(ctx, conn, lock)
		return err
	})
	if err != nil {
		return snapshot{}, fmt.Errorf("mark the records on %s: %w", s.Exchange, err)
	}
	return found, nil
}

func (s Store) withMarkers(listed []rabbithole.BindingInfo) (snapshot, []string, error) {
	bindings, err := recordBindings(listed)
	if err != nil {
		return snapshot{}, nil, err
	}
	markers, err := s.markers()
	return newSnapshot(bindings), markers, err
}

// mark reads the records under the lock, and leaves their marker as the only one.
func (s Store) mark(ctx context.Context, conn *broker.Conn, lock string) (snapshot, error) {
	listed, err := s.listAfterLock(ctx, conn, lock)
	if err != nil {
		return snapshot{}, err
	}
	found, markers, err := s.withMarkers(listed)
	if err != nil {
		return snapshot{}, err
	}
	for _, name := range markers {
		if name == s.marker(found.revision) {
			continue
		}
		err = deleteExchange(conn, name)
		if err != nil {
			return snapshot{}, err
		}
	}
	return found, declareExchange(conn, s.marker(found.revision))
}

// listAfterLock returns a list that has every write from before the lock. The API may be served by a node that lags,
// so the list must show a binding that is made now. That binding goes with the lock.
func (s Store) listAfterLock(ctx context.Context, conn *broker.Conn, lock string) ([]rabbithole.BindingInfo, error) {
	key := rand.Text()
	err := conn.Do(func(ch *amqp.Channel) error { return ch.QueueBind(lock, key, s.Exchange, false, nil) })
	if err != nil {
		return nil, fmt.Errorf("bind %s to %s: %w", lock, s.Exchange, err)
	}
	for {
		listed, err := s.listBindings()
		if err != nil ||
			slices.ContainsFunc(listed, func(b rabbithole.BindingInfo) bool { return b.RoutingKey == key }) {
			return listed, err
		}
		if conn.Err() != nil || !broker.Sleep(ctx, 4*lockPoll) {
			return nil, fmt.Errorf("the management API at %s does not show a binding made on the broker at %s; "+
				"check that both are of one cluster", s.API.Endpoint, conn.Address)
		}
	}
}
