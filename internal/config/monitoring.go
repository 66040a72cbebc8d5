package config

import (
	"errors"

	"github.com/metrelay/metrelay/internal/program/settings"
)

// Monitoring are the settings of the page, the station list and the webhook.
type Monitoring struct {
	Stations      string       `toml:"stations,omitempty" help:"the station list, a CSV or Excel file that is read again when it changes; with none, the stations that have been heard are expected"`
	Encoding      string       `toml:"encoding,omitempty" help:"the encoding of a CSV station list, such as gbk, where it cannot be told"`
	Webhook       settings.URL `toml:"webhook,omitempty" help:"an address to which alarms are posted, in groups"`
	WebhookSecret string       `toml:"webhook_secret,omitempty" help:"the secret of a DingTalk robot that demands a signature"`
	HTTP          HTTP         `toml:"http,omitempty"`
}

func (m Monitoring) validate() error {
	if scheme := m.Webhook.Reveal().Scheme; !m.Webhook.IsZero() && scheme != "http" && scheme != "https" {
		return errors.New("the webhook's address starts with http:// or https://")
	}
	return m.HTTP.Validate()
}
