package service

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Ready tells systemd that the program has started, and then feeds its watchdog until ctx ends, for as long as
// alive returns. alive should touch what would hang if the program did, and may be nil; a broker that is away is no
// reason for a restart. Ready returns at once, and does nothing outside systemd.
func Ready(ctx context.Context, alive func()) {
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // systemd restarts a program that it does not hear from
	limit, _ := daemon.SdWatchdogEnabled(false)
	if limit == 0 {
		return
	}
	go func() {
		for {
			if alive != nil {
				alive()
			}
			_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
			select {
			case <-ctx.Done():
				return
			case <-time.After(limit / 4):
			}
		}
	}()
}
