package web

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An address may give freeFailures wrong logins, and then one in each failurePeriod.
	freeFailures  = 10
	failurePeriod = 10 * time.Second
	// Addresses past maxAddresses share one allowance.
	maxAddresses = 4096
)

// failures limits the guessing of passwords.
type failures struct {
	mu   sync.Mutex
	left map[netip.Prefix]*rate.Limiter
}

// admit reports whether a client may learn how its login went. Past the limit a right one is refused like a wrong one.
func (f *failures) admit(client string, wrong bool) bool {
	address, _ := netip.ParseAddrPort(client)
	host := address.Addr().Unmap()
	key, _ := host.Prefix(min(host.BitLen(), 64)) // One IPv6 machine has a whole /64.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left[key] == nil && len(f.left) >= maxAddresses {
		maps.DeleteFunc(f.left, func(_ netip.Prefix, l *rate.Limiter) bool { return l.Tokens() >= freeFailures })
		if len(f.left) >= maxAddresses {
			key = netip.Prefix{}
		}
	}
	if !wrong {
		return f.left[key] == nil || f.left[key].Tokens() >= 1
	}
	if f.left[key] == nil {
		f.left[key] = rate.NewLimiter(rate.Every(failurePeriod), freeFailures)
	}
	return f.left[key].Allow()
}
