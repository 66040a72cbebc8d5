package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/metrelay/metrelay/internal/program/settings"
)

const shortestPassword = 8

// HTTP is the [http] table of a server's settings.
type HTTP struct {
	Listen    string   `toml:"listen,omitempty" help:"the address of the page and the API; by default 127.0.0.1:8640 in a province and 127.0.0.1:8641 nationally, or a free port if that is taken"`
	Readers   []string `toml:"readers,omitempty" help:"a login, as user:password, that may look and download; off loopback a login is required"`
	Operators []string `toml:"operators,omitempty" help:"a login, as user:password, that may also replay and retry"`
	Cert      string   `toml:"cert,omitempty" help:"PEM file of the certificate with which to serve HTTPS"`
	Key       string   `toml:"key,omitempty" help:"PEM file of that certificate's key"`
	ClientCA  string   `toml:"client_ca,omitempty" help:"PEM file of an authority; clients must then show a certificate from it"`
}

// Validate refuses settings that cannot work, or that would let anyone in from another machine.
func (s HTTP) Validate() error {
	for _, login := range append(s.Readers[:len(s.Readers):len(s.Readers)], s.Operators...) {
		if user, password, _ := strings.Cut(login, ":"); user == "" || len(password) < shortestPassword {
			return fmt.Errorf("a login in http.readers or http.operators is not user:password with a password of at "+
				"least %d characters", shortestPassword)
		}
	}
	if _, err := s.TLS(); err != nil || s.Listen == "" {
		return err
	}
	host, _, err := net.SplitHostPort(s.Listen)
	if err != nil {
		return fmt.Errorf("http.listen is %q, not an address such as 127.0.0.1:8640", s.Listen)
	}
	if !IsLoopback(host) && len(s.Readers)+len(s.Operators) == 0 {
		return fmt.Errorf("http.listen is %s, which other machines can reach: add a login to http.readers or "+
			"http.operators", s.Listen)
	}
	return nil
}

// IsLoopback reports whether only this machine can reach a host.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// TLS returns nil for plain HTTP.
func (s HTTP) TLS() (*tls.Config, error) {
	if s.Cert == "" && s.Key == "" {
		if s.ClientCA != "" {
			return nil, errors.New("http.client_ca needs http.cert and http.key")
		}
		return nil, nil
	}
	config, err := settings.TLS{CA: s.ClientCA, Cert: s.Cert, Key: s.Key}.Client()
	if err == nil && s.ClientCA != "" {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return config, err
}
