package web

import (
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"

	"golang.org/x/time/rate"

	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/answer"
)

// A Right is what a login may do. Each includes the one before.
type Right int

// The rights.
const (
	Read Right = iota + 1
	Act
)

// logins are looked up by digest, so that the time taken tells nothing of a password.
type logins struct {
	rights   map[[sha256.Size]byte]Right
	failures failures
}

func newLogins(s config.HTTP) *logins {
	l := &logins{rights: map[[sha256.Size]byte]Right{}, failures: failures{left: map[netip.Prefix]*rate.Limiter{}}}
	for right, list := range [...][]string{Read: s.Readers, Act: s.Operators} {
		for _, login := range list {
			l.rights[sha256.Sum256([]byte(login))] = Right(right)
		}
	}
	return l
}

// rightOf gives every right where no login is set, but only under a loopback name:
// a page elsewhere can point a name of its own at this machine.
func (l *logins) rightOf(r *http.Request) Right {
	if len(l.rights) == 0 && config.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return Act
	}
	user, password, _ := r.BasicAuth()
	return l.rights[sha256.Sum256([]byte(user+":"+password))]
}

func (l *logins) guard(needed Right, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		right := l.rightOf(r)
		_, _, tried := r.BasicAuth()
		switch {
		case tried && len(l.rights) > 0 && !l.failures.admit(r.RemoteAddr, right == 0):
			w.Header().Set("Retry-After", "10")
			answer.JSON(w, http.StatusTooManyRequests,
				answer.Failure{Error: "too many wrong logins came from this address: wait 10 seconds"})
		case right >= needed:
			handler.ServeHTTP(w, r)
		case right == Read:
			answer.JSON(w, http.StatusForbidden,
				answer.Failure{Error: "this login may only read: acting needs one from http.operators"})
		case len(l.rights) == 0:
			answer.JSON(w, http.StatusForbidden,
				answer.Failure{Error: "with no login set, the server answers only as localhost or 127.0.0.1"})
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="metrelay", charset="UTF-8"`)
			answer.JSON(w, http.StatusUnauthorized,
				answer.Failure{Error: "a login is needed, or it was wrong: give one as in https://user:password@host"})
		}
	})
}
