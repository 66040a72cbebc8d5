package labtest

import (
	"os"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
)

// Patience is how long a test waits for anything. It is long because only a failing test pays it.
const Patience = time.Minute

// Eventually polls cond until it holds, and fails the test, naming what it waited for, if that takes over Patience.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	if !lab.Poll(Patience, cond) {
		t.Fatalf("waited %s for: %s", Patience, what)
	}
}

// Receive returns the next value from a channel, and fails the test if it closes or stays empty for Patience.
func Receive[T any](t testing.TB, what string, from <-chan T) T {
	t.Helper()
	select {
	case v, open := <-from:
		if !open {
			t.Fatalf("the channel closed while waiting for: %s", what)
		}
		return v
	case <-time.After(Patience):
		t.Fatalf("waited %s for: %s", Patience, what)
		panic("unreachable")
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// SkipOutsideCI skips a test that this machine cannot run, and fails it in CI.
func SkipOutsideCI(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
