package uplink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	alarmKind = "uplink"
	// linkHeartbeat finds a black-holed link in about ten seconds.
	linkHeartbeat = 4 * time.Second
	// How much each lane may add to the wait at the link's bottleneck. The backlog's is the smaller, so it gives way.
	liveQueueing    = 150 * time.Millisecond
	backlogQueueing = 60 * time.Millisecond
	// returnEvery is how often an uplink on its backup tries the first address.
	returnEvery = 5 * time.Second
)

// PauseKind is the kind of record that pauses a topic's uplink, under the name [PauseName].
const (
	PauseKind = "pause"
	PauseName = "uplink"
)

// A Pause holds the uplink's reports in the province.
type Pause struct {
	Since time.Time `json:"since"`
}

// errRelink ends a link that has not failed.
var errRelink = errors.New("the link is to be made anew")

// keepLink keeps the link up until the session stops, but for pauses.
func (s *session) keepLink() error {
	return broker.Retry(s.Taking, s.Log, func(ctx context.Context) error {
		for {
			changed := s.Records.Changed()
			pause, paused := s.pause()
			if paused {
				s.alarm(
					"the uplink is paused since %s, and reports wait in the province; \"metctl uplink resume\" sends them",
					pause.Since.Format(time.RFC3339),
				)
				select {
				case <-changed:
					continue
				case <-ctx.Done():
					return nil
				}
			}
			if err := s.link(ctx); !errors.Is(err, errRelink) {
				if ctx.Err() == nil {
					s.alarm("the uplink is down, and reports wait in the province: %v", err)
				}
				return err
			}
		}
	})
}

func (s *session) pause() (Pause, bool) {
	pauses, _ := s.pauses() // A record that cannot be read holds nothing back.
	pause, paused := pauses[PauseName]
	return pause, paused
}

func (s *session) alarm(format string, args ...any) {
	s.Alarms.Raise(alarmKind, s.Names.Topic, fmt.Sprintf(format, args...))
}

// link runs the three lanes until one fails or the link is no longer wanted.
func (s *session) link(ctx context.Context) error {
	link := broker.NewSession(ctx, stopWait)
	defer context.AfterFunc(s.Open, func() { link.Fail(s.Open.Err()) })()
	return link.Run(func() error {
		main, err := s.Settings.endpoint(s.Endpoint.Name + " uplink")
		if err != nil {
			return err
		}
		far, onBackup := main, false
		urgent, err := link.Dial(far)
		if mainErr := err; err != nil && len(s.Settings.Backup) > 0 {
			far.URLs, onBackup = s.Settings.Backup, true
			if urgent, err = link.Dial(far); err != nil {
				err = errors.Join(mainErr, err)
			}
		}
		if err != nil {
			return err
		}
		near, err := link.Dial(s.Endpoint)
		if err != nil {
			return err
		}
		s.Log.Debug().Msgf("the uplink is connected to %s", urgent.Address)
		lanes := s.lanes(link)
		for _, l := range lanes {
			link.Go(func() error { return l.start(near, far, urgent) })
		}
		link.Stop(s.supervise(link.Taking, lanes, urgent.Address, main, onBackup))
		return nil
	})
}

func (s Settings) endpoint(name string) (broker.Endpoint, error) {
	config, err := s.TLS.Client()
	return broker.Endpoint{URLs: s.Broker, TLS: config, Name: name, Heartbeat: linkHeartbeat}, err
}

// supervise keeps the alarm true while the link stands, and ends the link for a pause or a better address.
func (s *session) supervise(
	ctx context.Context,
	lanes []*lane,
	address string,
	main broker.Endpoint,
	onBackup bool,
) error {
	tick, tried := time.NewTicker(time.Second), time.Now()
	defer tick.Stop()
	for {
		changed := s.Records.Changed()
		if _, paused := s.pause(); paused {
			return errRelink
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			continue
		case <-tick.C:
		}
		switch {
		case slices.ContainsFunc(lanes, (*lane).heldUp):
			s.alarm("the national broker at %s takes nothing for now: it has an alarm, or a full queue", address)
		case onBackup:
			s.alarm("the uplink is on its backup address %s, and returns to the first by itself", address)
		default:
			s.Alarms.Clear(alarmKind, s.Names.Topic)
		}
		if onBackup && time.Since(tried) > returnEvery {
			if back, err := main.Dial(ctx); err == nil {
				back.Close()
				return errRelink
			}
			tried = time.Now()
		}
	}
}
