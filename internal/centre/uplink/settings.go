package uplink

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/settings"
)

// The modes of an uplink.
const (
	// Bundles needs national-ingest at the far end.
	Bundles = "bundles"
	// Plain sends one message per report, as any national centre takes them.
	Plain = "plain"
)

// Settings are the [uplink] table of a province's settings.
type Settings struct {
	Broker   settings.URLs `toml:"broker,omitempty" help:"the national broker, as amqp://user:password@host:5672/vhost; several addresses with commas between them"`
	Backup   settings.URLs `toml:"backup,omitempty" help:"another way there, used only while the first fails"`
	Mode     string        `toml:"mode,omitempty" help:"bundles, where the national centre runs national-ingest; else plain"`
	Exchange string        `toml:"exchange,omitempty" help:"the national exchange; by default X.{topic}.BUNDLES, or X.{topic} in plain mode"`
	Key      string        `toml:"key,omitempty" help:"plain mode's routing key, from {key} (the report's own) and headers such as {IIIII} and {TYPE}"`
	Form     envelope.Form `toml:"form,omitempty" help:"plain mode's body form, cts2 or raw"`
	TLS      settings.TLS  `toml:"tls,omitempty"`
}

// Defaults returns the settings that need not be given.
func Defaults() Settings { return Settings{Mode: Bundles, Key: "{key}", Form: envelope.CTS2} }

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// Validate refuses settings with which no report could go up.
func (s Settings) Validate() error {
	if len(s.Broker) == 0 {
		return errors.New(
			"no national broker is set: give --uplink-broker amqp://user:password@host:5672, " +
				"or set uplink = false for each topic",
		)
	}
	if s.Mode != Bundles && s.Mode != Plain {
		return fmt.Errorf("uplink.mode is %q: use %s or %s", s.Mode, Bundles, Plain)
	}
	for _, name := range placeholder.FindAllString(s.Key, -1) {
		if name != "{key}" && new(envelope.Header).Field(strings.Trim(name, "{}")) == nil {
			return fmt.Errorf(
				"uplink.key holds %s: use {key}, or a header of the contract such as {IIIII} or {TYPE}",
				name,
			)
		}
	}
	_, err := s.TLS.Client()
	return err
}

func (s Settings) exchange(topic string) string {
	usual := "X.{topic}.BUNDLES"
	if s.Mode == Plain {
		usual = "X.{topic}"
	}
	return strings.ReplaceAll(cmp.Or(s.Exchange, usual), "{topic}", topic)
}

func (s Settings) key(r *envelope.Report) string {
	if s.Key == "{key}" {
		return r.Key
	}
	return placeholder.ReplaceAllStringFunc(s.Key, func(name string) string {
		if name == "{key}" {
			return r.Key
		}
		return r.Get(strings.Trim(name, "{}"))
	})
}
