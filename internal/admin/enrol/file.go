package enrol

import (
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/topology"
)

// A Way is what the holders of accounts are told besides their secret.
type Way struct {
	Broker settings.URLs // any login in them is replaced
	CA     string        // a private authority, in PEM
	Watch  []string      // the folders that a station's agent watches
}

// Certificates returns the certificates in a PEM file, and not the private key that may stand beside them.
func Certificates(text []byte) (only string) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			only += string(pem.EncodeToMemory(block))
		}
	}
	return only
}

type login struct {
	Broker settings.URLs `toml:"broker,omitempty"`
	TLS    settings.TLS  `toml:"tls,omitempty"`
}

// A file is the settings of whichever program holds the account.
type file struct {
	login
	Sender   string   `toml:"sender,omitempty"`
	Centre   string   `toml:"centre,omitempty"`
	Exchange string   `toml:"exchange,omitempty"`
	Watch    []string `toml:"watch,omitempty"`
	Queue    string   `toml:"queue,omitempty"`
	Uplink   login    `toml:"uplink,omitempty"`
}

func (w Way) login(vhost string, g grant) (login, error) {
	l := login{TLS: settings.TLS{CA: w.CA}}
	for _, broker := range w.Broker {
		address := broker.Reveal()
		address.User = url.UserPassword(g.Name, g.secret)
		if len(address.Path) <= 1 && vhost != "/" {
			address.Path, address.RawPath = "/"+vhost, "/"+url.PathEscape(vhost)
		}
		own, err := settings.ParseURL(address.String())
		if err != nil {
			return l, err
		}
		l.Broker = append(l.Broker, own)
	}
	return l, nil
}

func (g grant) write(path string, l login, watch []string) error {
	var f file
	var use string
	switch g.Role {
	case topology.RoleProvince:
		f, use = file{Centre: g.Name, Uplink: l}, "provincial-relay init --broker URL --config"
	case topology.RoleConsumer:
		f, use = file{login: l, Queue: g.consume[0]}, "metctl deliver --config"
	default:
		f, use = file{
			login:    l,
			Sender:   g.Name,
			Centre:   g.Centre,
			Exchange: g.publish[0],
			Watch:    watch,
		}, "station-client init"
	}
	heading := fmt.Sprintf("# The account of the %s %s. This file holds its secret: let no one else read it.\n"+
		"# Use: %s %[2]s.toml", g.Role, g.Name, use)
	return settings.WriteFile(path, heading, f)
}

// Issue gives a recorded account a new secret, shuts out whoever holds an earlier one, and returns the
// settings file that it wrote in dir. A folder that cannot be written leaves the old secret working.
func (o Office) Issue(a topology.Account, way Way, dir string) (path string, err error) {
	g, err := o.grant(a)
	if err != nil {
		return "", err
	}
	l, err := way.login(o.API.VHost, g)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(dir, ".enrol-*")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	if err := draft.Close(); err != nil {
		return "", err
	}
	if err := g.write(draft.Name(), l, way.Watch); err != nil {
		return "", err
	}
	if err := o.admit(g); err != nil {
		return "", o.API.Explain("enrol "+a.Name, err)
	}
	path = filepath.Join(dir, a.Name+".toml")
	return path, os.Rename(draft.Name(), path)
}
