package broker

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
)

const (
	// settled is how long a session must last for its failure to count as a new one.
	settled  = 5 * time.Second
	soonWait = 250 * time.Millisecond
)

type stopError struct{ error }

func (e stopError) Unwrap() error { return e.error }

// Stop marks an error that no retry can mend. It ends every [Retry] that it passes through.
func Stop(err error) error { return stopError{err} }

type soonError struct{ error }

func (e soonError) Unwrap() error { return e.error }

// Soon has [Retry] try again within a moment, however long the outage has lasted, unless the broker itself refused.
// It suits one program's link; thousands of agents would flood a broker that has just come back.
func Soon(err error) error {
	refusal, answered := errors.AsType[*amqp.Error](err)
	if err == nil || answered && (refusal.Server || refusal.Code == amqp.AccessRefused) {
		return err
	}
	return soonError{err}
}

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
		wait := waits.NextBackOff()
		if _, soon := errors.AsType[soonError](err); soon {
			wait = min(wait, soonWait)
		}
		if !Sleep(ctx, wait) {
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
