package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Form is how a report's body stands in a message.
type Form string

const (
	// Raw is the file's bytes.
	Raw Form = "raw"
	// CTS2 puts "key=value,...;" in front of them, as CIMISS consumers need.
	CTS2 Form = "cts2"
)

// UnmarshalText reads the name of a form that holds one report. [ParseForm] takes batch too.
func (f *Form) UnmarshalText(text []byte) error {
	form := Form(strings.ToLower(string(text)))
	if form != Raw && form != CTS2 {
		return fmt.Errorf("the body form %.40q is neither raw nor cts2", text)
	}
	*f = form
	return nil
}

// maxPrefix is above the longest prefix of a valid report, with every byte escaped.
const maxPrefix = 128 << 10

// reserved are the bytes that are percent-encoded in a prefix.
const reserved = "%,;="

func (r *Report) cts2Body() []byte {
	b := make([]byte, 0, 448+len(r.Body))
	names := HeaderNames()
	for i, field := range r.Fields() {
		b = appendPair(b, names[i], *field)
	}
	if len(r.Extra) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.Extra)) {
			value, _ := r.Extra[name].(string)
			b = appendPair(b, name, value)
		}
	}
	return append(append(bytes.TrimSuffix(b, []byte(",")), ';'), r.Body...)
}

func appendPair(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	b = append(appendEscaped(b, name), '=')
	return append(appendEscaped(b, value), ',')
}

func appendEscaped(b []byte, s string) []byte {
	for {
		i := strings.IndexAny(s, reserved)
		if i < 0 {
			return append(b, s...)
		}
		b = fmt.Appendf(append(b, s[:i]...), "%%%02X", s[i])
		s = s[i+1:]
	}
}

// unescape leaves any other "%" alone, since older clients escape nothing.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	return strings.NewReplacer("%25", "%", "%2C", ",", "%2c", ",", "%3B", ";", "%3b", ";", "%3D", "=", "%3d",
		"=").Replace(s)
}

// cutPrefix moves the body's prefix into the headers.
func (r *Report) cutPrefix() error {
	end := bytes.IndexByte(r.Body[:min(len(r.Body), maxPrefix)], ';')
	if end < 0 {
		return errors.New(`the body is in the cts2 form, but its prefix has no closing ";"`)
	}
	prefix := strings.TrimSuffix(string(r.Body[:end]), ",")
	r.Body = r.Body[end+1:]

	var pairs []string
	start, at := 0, 0
	for part := range strings.SplitSeq(prefix, ",") {
		switch {
		case strings.Contains(part, "="):
			start = at
			pairs = append(pairs, part)
		case len(pairs) == 0:
			return errors.New("the body is in the cts2 form, but does not start with key=value")
		default: // An older client's file name with a bare comma.
			pairs[len(pairs)-1] = prefix[start : at+len(part)]
		}
		at += len(part) + 1
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		r.set(unescape(name), unescape(value))
	}
	return nil
}
