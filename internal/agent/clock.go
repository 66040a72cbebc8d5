package agent

import (
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"
)

// A certificateClock is the time by which the broker's certificate is judged. A PC with a flat battery wakes in the
// past, when no certificate is valid yet, so this clock never reads before the certificate's issue. Its name,
// signature and expiry are checked as ever.
type certificateClock struct{ floor atomic.Int64 }

func (c *certificateClock) now() time.Time {
	return time.Unix(max(time.Now().Unix(), c.floor.Load()), 0)
}

// learn takes the floor anew from each certificate that fails, so a forged one misleads only the next attempt.
func (c *certificateClock) learn(err error) {
	failed, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		return
	}
	var floor int64
	for _, certificate := range failed.UnverifiedCertificates {
		floor = max(floor, certificate.NotBefore.Unix())
	}
	c.floor.Store(floor)
}
