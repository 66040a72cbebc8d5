package lab

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
)

const administrator = "admin"

// Access is the way into one virtual host. Both URLs hold an administrator's credentials.
type Access struct {
	AMQP       string `json:"amqp"`
	Management string `json:"management"`
}

// Vhost is the name of the virtual host.
func (a Access) Vhost() string {
	uri, _ := amqp.ParseURI(a.AMQP) // The lab made the URL.
	return uri.Vhost
}

// Flags are the arguments that point a server or metctl at the virtual host.
func (a Access) Flags() []string { return []string{"--broker", a.AMQP, "--management", a.Management} }

// API is a client of the management API.
func (a Access) API() *rabbithole.Client {
	u := mustParse(a.Management)
	password, _ := u.User.Password()
	client, _ := rabbithole.NewClient("http://"+u.Host, u.User.Username(), password) // It only parses the URL.
	client.SetTimeout(time.Minute)
	return client
}

// NewVhost makes an empty virtual host on the same broker.
func (a Access) NewVhost(name string) (Access, error) {
	// The broker gives the administrator who makes a virtual host every right in it.
	if err := Done(a.API().PutVhost(name, rabbithole.VhostSettings{})); err != nil {
		return Access{}, fmt.Errorf("make virtual host %s: %w", name, err)
	}
	u := mustParse(a.AMQP)
	u.Path = "/" + name
	a.AMQP = u.String()
	return a, nil
}

// Done finishes a management call whose answer matters only as success or failure.
func Done(res *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode >= http.StatusBadRequest {
		text, _ := io.ReadAll(res.Body) // The status alone will do.
		return fmt.Errorf("%s: %s", res.Status, strings.TrimSpace(string(text)))
	}
	return nil
}

// answers is nil when both AMQP and the management API let the administrator in.
func (a Access) answers() error {
	return a.Do(func(*amqp.Channel) error {
		_, err := a.API().Whoami()
		return err
	})
}

// Do runs f on a channel of a connection of its own.
func (a Access) Do(f func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(a.AMQP)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return f(ch)
}

// Queue counts a queue's ready messages and consumers, with none of the management API's lag.
func (a Access) Queue(name string) (q amqp.Queue, err error) {
	err = a.Do(func(ch *amqp.Channel) error {
		q, err = ch.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	return q, err
}

func (a Access) consumed(queue string) error {
	q, err := a.Queue(queue)
	if err == nil && q.Consumers == 0 {
		return fmt.Errorf("nothing reads %s", queue)
	}
	return err
}

func mustParse(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil {
		panic("lab: not a URL")
	}
	return u
}
