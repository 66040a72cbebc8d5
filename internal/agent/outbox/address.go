package outbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/metrelay/metrelay/internal/program/settings"
)

// parseAddress reads a database's address. pgx takes the libpq parameters that it does not know for settings of the
// server, which refuses them. So they are applied here, or refused by name.
func parseAddress(url settings.URL) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url.Reveal().String())
	if err != nil {
		const text = "database must be an address such as postgres://user:password@host/name: %s"
		return nil, fmt.Errorf(text, settings.HidePasswords(err.Error()))
	}
	p := parameters(config.RuntimeParams)
	err = errors.Join(
		p.applyKeepalives(config), p.applyHostAddress(config), p.applyTLSVersions(config), p.refuseOthers(),
	)
	if err != nil {
		return nil, fmt.Errorf("in the database's address: %w", err)
	}
	p["application_name"] = cmp.Or(p["application_name"], p["fallback_application_name"])
	delete(p, "fallback_application_name")
	p["client_encoding"] = "UTF8" // By default the server sends text in the database's own encoding.
	return config, nil
}

// parameters are those that pgx would send to the server.
type parameters map[string]string

func (p parameters) take(name string) string {
	value := p[name]
	delete(p, name)
	return value
}

func (p parameters) takeNumber(name, absent string) (int, error) {
	text := cmp.Or(p.take(name), absent)
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s=%s is not a whole number", name, text)
	}
	return int(n), nil
}

func (p parameters) applyKeepalives(config *pgx.ConnConfig) error {
	on, onErr := p.takeNumber("keepalives", "1")
	idle, idleErr := p.takeNumber("keepalives_idle", "0")
	interval, intervalErr := p.takeNumber("keepalives_interval", "0")
	count, countErr := p.takeNumber("keepalives_count", "0")
	dialer := net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   on != 0,
		Idle:     time.Duration(idle) * time.Second,
		Interval: time.Duration(interval) * time.Second,
		Count:    count,
	}}
	config.DialFunc = dialer.DialContext
	return errors.Join(onErr, idleErr, intervalErr, countErr)
}

// applyHostAddress connects to hostaddr, and leaves host as the name to verify.
func (p parameters) applyHostAddress(config *pgx.ConnConfig) error {
	address := p.take("hostaddr")
	if address == "" {
		return nil
	}
	if network, _ := pgconn.NetworkAddress(config.Host, config.Port); net.ParseIP(address) == nil || network != "tcp" {
		return fmt.Errorf("hostaddr=%s must be one IP address, beside a host name", address)
	}
	config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{address}, nil }
	return nil
}

func (p parameters) applyTLSVersions(config *pgx.ConnConfig) error {
	lowest, lowestErr := p.takeTLSVersion("ssl_min_protocol_version")
	highest, highestErr := p.takeTLSVersion("ssl_max_protocol_version")
	attempts := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		attempts = append(attempts, fallback.TLSConfig)
	}
	for _, attempt := range attempts {
		if attempt != nil {
			attempt.MinVersion, attempt.MaxVersion = lowest, highest
		}
	}
	return errors.Join(lowestErr, highestErr)
}

func (p parameters) takeTLSVersion(name string) (uint16, error) {
	text := p.take(name)
	version, known := map[string]uint16{
		"": 0, "TLSv1": tls.VersionTLS10, "TLSv1.1": tls.VersionTLS11,
		"TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13,
	}[text]
	if !known {
		return 0, fmt.Errorf("%s=%s is not a version such as TLSv1.2", name, text)
	}
	return version, nil
}

// refuseOthers lets pass what libpq also treats as a preference, and refuses what it would enforce.
func (p parameters) refuseOthers() error {
	delete(p, "sslcompression")
	if mode := p.take("gssencmode"); mode != "" && mode != "disable" && mode != "prefer" {
		return fmt.Errorf("gssencmode=%s is not supported; encrypt with sslmode", mode)
	}
	unsupported := []string{"sslcrl", "sslcrldir", "requirepeer", "gsslib", "gssdelegation", "load_balance_hosts"}
	for _, name := range unsupported {
		if _, given := p[name]; given {
			return fmt.Errorf("%s is not supported; leave it out", name)
		}
	}
	return nil
}
