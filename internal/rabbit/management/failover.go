package management

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	// headStart is how long an address is tried alone before the next is tried beside it.
	headStart = 300 * time.Millisecond
	// trustFor is how long after its last answer an address is used without a probe.
	trustFor = 2 * time.Second
)

// A failover sends each request to one of several addresses of the API. It finds one that answers by a probe, since a
// frozen node accepts connections, and a slow request such as an import must not go to two nodes at once.
type failover struct {
	addresses []*url.URL
	transport http.RoundTripper

	mu       sync.Mutex
	last     int // the address that answered last
	answered time.Time
}

// RoundTrip repeats a request once, if its address fails just after it has answered. All calls to the API allow that.
func (f *failover) RoundTrip(request *http.Request) (*http.Response, error) {
	f.mu.Lock()
	chosen, trusted := f.last, time.Since(f.answered) < trustFor
	f.mu.Unlock()
	if trusted && (request.Body == nil || request.GetBody != nil) {
		response, err := f.send(request, chosen)
		if err == nil || request.Context().Err() != nil {
			return response, err
		}
	}
	chosen, err := f.choose(request.Context(), chosen)
	if err != nil {
		return nil, err
	}
	return f.send(request, chosen)
}

func (f *failover) send(request *http.Request, to int) (response *http.Response, err error) {
	address := f.addresses[to]
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = address.Scheme, address.Host, address.Host
	password, _ := address.User.Password()
	request.SetBasicAuth(address.User.Username(), password)
	if request.GetBody != nil {
		request.Body, err = request.GetBody()
		if err != nil {
			return nil, err
		}
	}
	response, err = f.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address.Host, err)
	}
	if response.StatusCode < http.StatusInternalServerError {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.last, f.answered = to, time.Now()
	}
	return response, nil
}

// choose returns the first address that answers a probe, trying them in turn from first.
func (f *failover) choose(ctx context.Context, first int) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		address int
		err     error
	}
	count := len(f.addresses)
	results := make(chan result, count)
	var errs []error
	for started := 0; len(errs) < count; {
		var next <-chan time.Time
		if started < count {
			i := (first + started) % count
			go func() { results <- result{i, f.probe(ctx, f.addresses[i])} }()
			started++
			next = time.After(headStart)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.address, nil
			}
			errs = append(errs, r.err)
		case <-next:
		}
	}
	return 0, errors.Join(errs...)
}

func (f *failover) probe(ctx context.Context, address *url.URL) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, address.Scheme+"://"+address.Host+"/", nil)
	if err != nil {
		return err
	}
	response, err := f.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w", address.Host, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError { // A proxy with no node behind it.
		return fmt.Errorf("%s: %s", address.Host, response.Status)
	}
	return nil
}
