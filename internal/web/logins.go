package web

import (
	"crypto/sha256"
	"net/http"
	"net/url"

	"golang.org/x/time/rate"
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
	rights map[[sha256.Size]byte]Right
	// refusals slows the answers to wrong passwords.
	refusals *rate.Limiter
}

func newLogins(s Settings) *logins {
	l := &logins{rights: map[[sha256.Size]byte]Right{}, refusals: rate.NewLimiter(5, 10)}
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
	if len(l.rights) == 0 && isLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return Act
	}
	user, password, _ := r.BasicAuth()
	return l.rights[sha256.Sum256([]byte(user+":"+password))]
}

func (l *logins) guard(needed Right, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch right := l.rightOf(r); {
		case right >= needed:
			handler.ServeHTTP(w, r)
		case right == Read:
			writeJSON(w, http.StatusForbidden, failure{"this login may only read: acting needs one from http.operators"})
		case len(l.rights) == 0:
			writeJSON(w, http.StatusForbidden, failure{"with no login set, the server answers only as localhost or 127.0.0.1"})
		default:
			if _, _, tried := r.BasicAuth(); tried {
				_ = l.refusals.Wait(r.Context()) // A client that has left needs no answer.
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="metrelay", charset="UTF-8"`)
			writeJSON(w, http.StatusUnauthorized, failure{"a login is needed, or it was wrong: give one as in https://user:password@host"})
		}
	})
}
