package watch

import (
	"testing"
	"time"
)

func TestWhenAFileIsSent(t *testing.T) {
	const (
		plain   = "1,2"
		ended   = "text\r\nNNNN"
		cut     = "<?xml version='1.0'?><a>"
		warning = "WSCI31 ZSSS 010600\r\nSIGMET"
		second  = time.Second
	)
	for _, c := range []struct {
		name, body   string
		writer       writer
		events       events
		quiet, since time.Duration
		wait         time.Duration
		flawed       bool
	}{
		{name: "no end", body: plain, writer: writerNone, wait: 5 * second},
		{name: "an end", body: ended, writer: writerNone},
		{name: "renamed", body: plain, writer: writerNone, events: renamed},
		{
			name: "renamed while open", body: plain, writer: writerOpen, events: renamed, wait: 600 * second,
			flawed: true,
		},
		{
			name: "open", body: plain, writer: writerOpen, quiet: 15 * second, since: 15 * second, wait: 585 * second,
			flawed: true,
		},
		{
			name: "open by its events", body: plain, writer: writerDenied, events: written, wait: 600 * second,
			flawed: true,
		},
		{name: "on a share", body: plain, writer: writerHidden, wait: 5 * second},
		{name: "open, with an end", body: ended, writer: writerOpen, wait: 5 * second, flawed: true},
		{name: "cut", body: cut, writer: writerNone, wait: 600 * second, flawed: true},
		{name: "changing", body: plain, writer: writerNone, since: 598 * second, wait: 2 * second, flawed: true},
		{name: "settled at last", body: plain, writer: writerNone, quiet: 5 * second, since: 599 * second},
		{name: "a closed warning", body: warning, writer: writerNone},
		{name: "an open warning", body: warning, writer: writerOpen, since: second, wait: 4 * second, flawed: true},
		{name: "a warning on a share", body: warning, writer: writerHidden, wait: 5 * second},
	} {
		now := time.Now()
		file := &candidate{sighting: sighting{events: c.events}, changed: now.Add(-c.quiet), since: now.Add(-c.since)}
		got := newWatcher(t).judge(file, snapshot{File: File{Name: "data", Body: []byte(c.body)}, writer: c.writer},
			now)
		if got.wait != c.wait || (got.flaw != "") != c.flawed {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}
