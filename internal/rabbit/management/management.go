// Package management connects to RabbitMQ's management API.
package management

import (
	"cmp"
	"crypto/tls"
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
	Broker     settings.URLs `toml:"broker,omitempty" help:"the broker, as amqp://user:password@host:5672/vhost; several addresses with commas between them"`
	Management settings.URL  `toml:"management,omitempty" help:"its management API, as http://user:password@host:15672; by default the broker's host and account"`
	TLS        settings.TLS  `toml:"tls,omitempty"`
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
	address := a.Management.Reveal()
	vhost := strings.TrimPrefix(address.Path, "/")
	switch {
	case len(a.Broker) > 0:
		amqp := a.Broker[0].Reveal()
		vhost = cmp.Or(strings.TrimPrefix(amqp.Path, "/"), vhost)
		if a.Management.IsZero() {
			address = usualAddress(amqp)
		}
		address.User = cmp.Or(address.User, amqp.User)
	case a.Management.IsZero():
		return nil, errors.New("no management address is set: give --management http://user:password@host:15672")
	}
	if address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("the management address starts with http:// or https://")
	}
	config, err := a.TLS.Client()
	if err != nil {
		return nil, err
	}
	password, _ := address.User.Password()
	client, err := rabbithole.NewTLSClient(
		address.Scheme+"://"+address.Host,
		address.User.Username(),
		password,
		transport(config),
	)
	if err != nil {
		return nil, err
	}
	client.SetTimeout(timeout)
	return &Client{
		Client: client,
		VHost:  cmp.Or(vhost, "/"),
		http:   http.Client{Transport: transport(config), Timeout: timeout},
	}, nil
}

func usualAddress(amqp *url.URL) *url.URL {
	if amqp.Scheme == "amqps" {
		return &url.URL{Scheme: "https", Host: net.JoinHostPort(amqp.Hostname(), "15671")}
	}
	return &url.URL{Scheme: "http", Host: net.JoinHostPort(amqp.Hostname(), "15672")}
}

// transport keeps no connection, so that none stays tied to a node that has failed.
func transport(config *tls.Config) *http.Transport {
	return &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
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
