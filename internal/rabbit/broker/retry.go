package broker

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
)

// settled is how long a session must last for its failure to count as a new one.
const settled = 5 * time.Second

type stopError struct{ error }

func (e stopError) Unwrap() error { return e.error }

// Stop marks an error that no retry can mend. It ends every [Retry] that it passes through.
func Stop(err error) error { return stopError{err} }

// Retry runs session again after each failure, for ever. It returns nil when
// session does or ctx ends, and the error if [Stop] marked it. A failure is
// logged once for each way in which it fails.
func Retry(ctx context.Context, log zerolog.Logger, session func(context.Context) error) error {
	// The wait grows slowly, to about a fifth of the outage so far, so that a failover is not overslept.
	waits := backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, Multiplier: 1.2, RandomizationFactor: 0.5, MaxInterval: 4 * time.Second,
	}
	var news alarm.News
	for {
		start := time.Now()
		attempt, cancel := context.WithCancel(ctx)
		err := session(attempt)
		cancel()
		if _, stop := errors.AsType[stopError](err); stop {
			return err
		}
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if time.Since(start) > settled {
			waits.Reset()
			news = nil
		}
		if news.Is(err.Error()) {
			log.Warn().Msgf("%v; trying again", err)
		}
		if !Sleep(ctx, waits.NextBackOff()) {
			return nil
		}
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
