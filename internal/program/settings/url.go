package settings

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// A URL is an address that may hold a password. Printing or logging it hides
// the password; Reveal and MarshalText, which writes settings files, do not.
type URL struct{ parsed *url.URL }

// ParseURL reads an address. Its error never quotes the text.
func ParseURL(text string) (URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	// An "@" after the host means that a "/", "?" or "#" in the password ended the host early.
	if err != nil || lacksHost(u) || strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return URL{}, errors.New("not an address of the form scheme://user:password@host:port; " +
			"in a password, write / ? # % and space as %2F %3F %23 %25 and %20")
	}
	return URL{u}, nil
}

// lacksHost allows PostgreSQL's postgres:///name, whose host is a parameter or the default socket.
func lacksHost(u *url.URL) bool {
	isPostgres := u.Scheme == "postgres" || u.Scheme == "postgresql"
	return u.Host == "" && (!isPostgres || u.Opaque != "" || u.OmitHost)
}

// IsZero reports whether the address is unset.
func (u URL) IsZero() bool { return u.parsed == nil }

// Reveal returns a copy of the address with its password.
func (u URL) Reveal() *url.URL {
	if u.IsZero() {
		return &url.URL{}
	}
	return new(*u.parsed)
}

func (u URL) String() string { return HidePasswords(u.parsed.Redacted()) }

// MarshalText returns the address with its password.
func (u URL) MarshalText() ([]byte, error) { return []byte(u.Reveal().String()), nil }

// UnmarshalText reads an address; "" unsets it.
func (u *URL) UnmarshalText(text []byte) (err error) {
	*u = URL{}
	if len(text) > 0 {
		*u, err = ParseURL(string(text))
	}
	return err
}

// URLs are the addresses of one broker, written with commas between them.
type URLs []URL

// nextURL finds a comma that starts an address, as against one in a password.
var nextURL = regexp.MustCompile(`,\s*([a-z]+://)`)

// UnmarshalText reads AMQP addresses.
func (us *URLs) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New(`give one text with commas between the addresses, ` +
			`as in "amqp://user:password@a,amqp://user:password@b"`)
	}
	return us.parse(text, "amqp", "a broker's")
}

// parse takes addresses of a scheme, or of its form with TLS.
func (us *URLs) parse(text []byte, scheme, whose string) error {
	*us = nil
	for one := range strings.SplitSeq(nextURL.ReplaceAllString(string(text), "\n$1"), "\n") {
		u, err := ParseURL(one)
		if err != nil {
			return err
		}
		if u.parsed.Scheme != scheme && u.parsed.Scheme != scheme+"s" {
			return fmt.Errorf("%s address starts with %s:// or %[2]ss://", whose, scheme)
		}
		*us = append(*us, u)
	}
	return nil
}

// MarshalText returns the addresses with their passwords.
func (us URLs) MarshalText() ([]byte, error) {
	return []byte(us.join(func(u URL) string { return u.Reveal().String() })), nil
}

func (us URLs) String() string { return us.join(URL.String) }

func (us URLs) join(spell func(URL) string) string {
	texts := make([]string, len(us))
	for i, u := range us {
		texts[i] = spell(u)
	}
	return strings.Join(texts, ",")
}

// HTTPURLs are the addresses of one broker's management API, written as [URLs] are.
type HTTPURLs URLs

// UnmarshalText reads HTTP addresses; "" unsets them.
func (us *HTTPURLs) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*us = nil
		return nil
	}
	return (*URLs)(us).parse(text, "http", "the management")
}

// MarshalText returns the addresses with their passwords.
func (us HTTPURLs) MarshalText() ([]byte, error) { return URLs(us).MarshalText() }

func (us HTTPURLs) String() string { return URLs(us).String() }
