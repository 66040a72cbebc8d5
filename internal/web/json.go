package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/metrelay/metrelay/internal/monitor"
)

type failure struct {
	Error string `json:"error"`
}

// Invalid marks an error as the client's: 400.
func Invalid(err error) error { return monitor.Invalid(err) }

// NotFound marks an error as 404.
func NotFound(err error) error { return monitor.NotFound(err) }

// JSON serves a function's result, or its error.
func JSON[T any](answer func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if result, err := answer(r); err != nil {
			WriteError(w, err)
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	})
}

// WriteError answers with an error. One that is not marked is a failure of the broker or the disk: 503.
func WriteError(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if errors.Is(err, monitor.ErrInvalid) {
		status = http.StatusBadRequest
	} else if errors.Is(err, monitor.ErrNotFound) {
		status = http.StatusNotFound
	}
	writeJSON(w, status, failure{err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only when the client has left.
}

func readJSON[T any](r *http.Request) (value T, err error) {
	body := json.NewDecoder(r.Body)
	body.DisallowUnknownFields()
	if err := body.Decode(&value); err != nil {
		return value, Invalid(fmt.Errorf("the request's JSON: %w", err))
	}
	return value, nil
}
