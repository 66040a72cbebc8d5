package record

import (
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// marker names the exchange that exists only while the store has the given revision.
func (s Store) marker(revision string) string { return s.Exchange + ".REV." + revision }

// isCurrent asks over AMQP whether the store holds just what the snapshot does. It works in an alarm too.
func (s Store) isCurrent(conn *broker.Conn, known snapshot) (bool, error) {
	if known.revision == "" {
		return false, nil
	}
	marked, err := exchangeExists(conn, s.marker(known.revision))
	if !marked {
		return false, err
	}
	return exchangeExists(conn, s.Exchange) // Deleting it deletes the records, and leaves the marker.
}

// markers lists the store's markers. There is none after a crash, and an import of definitions can add an old one.
func (s Store) markers() ([]string, error) {
	exchanges, err := s.API.ListExchangesIn(s.API.VHost)
	var names []string
	for _, x := range exchanges {
		if strings.HasPrefix(x.Name, s.marker("")) {
			names = append(names, x.Name)
		}
	}
	return names, s.API.Explain("list the exchanges", err)
}

func exchangeExists(conn *broker.Conn, name string) (bool, error) {
	err := conn.Do(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, amqp.ExchangeFanout, true, false, true, false, nil)
	})
	if broker.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func declareExchange(conn *broker.Conn, name string) error {
	return conn.Do(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(name, amqp.ExchangeFanout, true, false, true, false, nil)
	})
}

func deleteExchange(conn *broker.Conn, name string) error {
	return conn.Do(func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}
