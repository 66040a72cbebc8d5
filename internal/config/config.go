// Package config holds the settings of the two servers, whose files metctl reads too.
package config

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/uplink"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/topology"
)

// Common are the settings that both servers have, and all that national-ingest has.
type Common struct {
	management.Access
	State        string            `toml:"state,omitempty" help:"the folder of the ledger and of a copy of the records, which can be deleted; by default in the user's cache folder"`
	Log          string            `toml:"log,omitempty" help:"a file to log to, beside standard error"`
	Catalog      string            `toml:"catalog,omitempty" help:"a TOML file that extends or overrides the built-in catalog of data codes"`
	Retention    settings.Duration `toml:"retention,omitempty" help:"how long the ledger finds a report and recognises its repeats"`
	ReserveSize  settings.Size     `toml:"reserve_size,omitempty" help:"disk space that is kept filled on each node of the broker, and freed to end a disk alarm; 0 for none"`
	OverflowSize settings.Size     `toml:"overflow_size,omitempty" help:"the most that waits, in all, for subscribers and a link that are behind"`

	Monitoring
	Topics []topology.Topic `toml:"topic,omitempty"`
}

// Provincial are the settings that only provincial-relay has.
type Provincial struct {
	Centre string          `toml:"centre,omitempty" help:"this province's centre, such as BEFZ"`
	Uplink uplink.Settings `toml:"uplink,omitempty"`
}

// Settings are a server's settings.
type Settings struct {
	Tier topology.Tier `toml:"-"`
	Common
	Provincial
}

// Defaults returns the settings that need not be given.
func Defaults(tier topology.Tier) Settings {
	s := Settings{Tier: tier, Common: Common{Retention: settings.Duration(7 * 24 * time.Hour)}}
	s.ReserveSize, s.OverflowSize = 512<<20, 20<<30
	if tier == topology.National {
		s.Centre = envelope.National
	} else {
		s.Uplink = uplink.Defaults()
	}
	return s
}

// Program returns the name of the tier's server.
func Program(tier topology.Tier) string {
	if tier == topology.National {
		return "national-ingest"
	}
	return "provincial-relay"
}

// Served returns the topics of the settings, or the default one.
func (c Common) Served() []topology.Topic {
	if len(c.Topics) == 0 {
		return []topology.Topic{{Name: topology.DefaultTopic}}
	}
	return c.Topics
}

// Validate refuses settings with which the server cannot run.
func (s Settings) Validate() error {
	if _, err := s.Endpoint(""); err != nil {
		return err
	}
	if s.Centre == "" {
		return errors.New("no centre is set: give --centre, such as --centre BEFZ")
	}
	if !envelope.IsCentre(s.Centre) {
		return fmt.Errorf("the centre %q is not four capital letters, such as BEFZ", s.Centre)
	}
	if err := s.validate(); err != nil {
		return err
	}
	topics := s.Served()
	for i, t := range topics {
		if err := t.Validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(topics[:i], func(other topology.Topic) bool { return other.Name == t.Name }) {
			return fmt.Errorf("the topic %s is set twice", t.Name)
		}
	}
	if s.Tier == topology.Province && slices.ContainsFunc(topics, topology.Topic.Uplinked) {
		return s.Uplink.Validate()
	}
	return nil
}
