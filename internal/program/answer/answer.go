// Package answer is how the servers' HTTP API reads a question's parameters, and gives JSON or a refusal.
package answer

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type refusal struct {
	error
	status int
}

// Refusal gives an error its HTTP status. It returns nil for a nil err.
func Refusal(status int, err error) error {
	if err == nil {
		return nil
	}
	return refusal{err, status}
}

// Invalid marks a question that cannot be answered as it was put.
func Invalid(err error) error { return Refusal(http.StatusBadRequest, err) }

// NotFound marks a question about something that is not there.
func NotFound(err error) error { return Refusal(http.StatusNotFound, err) }

// IsNotFound reports whether [NotFound] marked err.
func IsNotFound(err error) bool { return status(err) == http.StatusNotFound }

// status takes an error that is no refusal for a failure of the broker or the disk, which may pass.
func status(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	return http.StatusServiceUnavailable
}

// A Failure is the body of an answer that is an error.
type Failure struct {
	Error string `json:"error"`
}

// Error answers with an error.
func Error(w http.ResponseWriter, err error) { JSON(w, status(err), Failure{err.Error()}) }

// JSON answers with a value.
func JSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only when the client has left.
}

// Parameters returns a request's parameters, and refuses an unknown one: misspelt, it would change the answer
// unnoticed.
func Parameters(r *http.Request, known ...string) (url.Values, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, Invalid(fmt.Errorf("the query must be percent-encoded: %w", err))
	}
	for name := range values {
		if !slices.Contains(known, name) {
			return nil, Invalid(fmt.Errorf("unknown parameter %.40q; there are %s", name, strings.Join(known, ", ")))
		}
	}
	return values, nil
}
