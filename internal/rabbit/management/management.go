// Package management connects to RabbitMQ's management API.
package management

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const timeout = 30 * time.Second

// Access is the settings by which a server or metctl reaches its broker.
type Access struct {
	Broker     settings.URLs     `toml:"broker,omitempty" help:"the broker, as amqp://user:password@host:5672/vhost; several addresses with commas between them"`
	Management settings.HTTPURLs `toml:"management,omitempty" help:"its management API, as http://user:password@host:15672; several addresses with commas between them; by default the broker's hosts and account"`
	TLS        settings.TLS      `toml:"tls,omitempty"`
}

// A Client is the management API and the virtual host to use in it.
type Client struct {
	*rabbithole.Client
	VHost string

	http http.Client
}

// Endpoint returns the broker's AMQP side, for connections listed under name.
func (a Access) Endpoint(name string) (broker.Endpoint, error) {
	if len(a.Broker) == 0 {
		return broker.Endpoint{}, errors.New("no broker is set: give --broker amqp://user:password@host:5672")
	}
	config, err := a.TLS.Client()
	return broker.Endpoint{URLs: a.Broker, TLS: config, Name: name}, err
}

// Client returns the broker's management side. The virtual host is the one in
// the broker's address, else the path of the management address, else "/".
func (a Access) Client() (*Client, error) {
	addresses := a.addresses()
	if len(addresses) == 0 {
		return nil, errors.New("no management address is set: give --management http://user:password@host:15672")
	}
	first := addresses[0]
	vhost := strings.TrimPrefix(first.Path, "/")
	if len(a.Broker) > 0 {
		vhost = cmp.Or(strings.TrimPrefix(a.Broker[0].Reveal().Path, "/"), vhost)
	}
	config, err := a.TLS.Client()
	if err != nil {
		return nil, err
	}
	// It keeps no connection, so that none stays tied to a node that has failed.
	var transport http.RoundTripper = &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	if len(addresses) > 1 {
		transport = &failover{addresses: addresses, transport: transport}
	}
	password, _ := first.User.Password()
	client, err := rabbithole.NewTLSClient(first.Scheme+"://"+first.Host, first.User.Username(), password, transport)
	if err != nil {
		return nil, err
	}
	client.SetTimeout(timeout)
	return &Client{
		Client: client,
		VHost:  cmp.Or(vhost, "/"),
		http:   http.Client{Transport: transport, Timeout: timeout},
	}, nil
}

// addresses returns those of the API, each with its account.
func (a Access) addresses() []*url.URL {
	var addresses []*url.URL
	for _, given := range a.Management {
		address := given.Reveal()
		if address.User == nil && len(a.Broker) > 0 {
			address.User = a.Broker[0].Reveal().User
		}
		addresses = append(addresses, address)
	}
	if len(addresses) > 0 {
		return addresses
	}
	for _, amqp := range a.Broker {
		addresses = append(addresses, usualAddress(amqp.Reveal()))
	}
	return addresses
}

func usualAddress(amqp *url.URL) *url.URL {
	if amqp.Scheme == "amqps" {
		return &url.URL{Scheme: "https", User: amqp.User, Host: net.JoinHostPort(amqp.Hostname(), "15671")}
	}
	return &url.URL{Scheme: "http", User: amqp.User, Host: net.JoinHostPort(amqp.Hostname(), "15672")}
}

// WithTimeout returns a client whose calls give up after d.
func (c *Client) WithTimeout(d time.Duration) *Client {
	short := *c
	short.Client = new(*c.Client)
	short.SetTimeout(d)
	short.http.Timeout = d
	return &short
}

// Done finishes a call that returns only a response.
func Done(response *http.Response, err error) error {
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// IsNotFound reports whether the API answered that a thing does not exist.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[rabbithole.ErrorResponse](err)
	return ok && refusal.StatusCode == http.StatusNotFound
}

// Explain says which API failed at what. It returns nil for a nil err.
func (c *Client) Explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "401 Unauthorized") { // The library has no type for it.
		err = fmt.Errorf("check the user name and password, and that the user has the tag administrator: %w", err)
	}
	return fmt.Errorf("%s through the management API at %s as %q: %w", doing, c.Endpoint, c.Username, err)
}
