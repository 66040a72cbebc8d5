package web

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/metrelay/metrelay/internal/program/answer"
)

// JSON serves a function's result, or its error.
func JSON[T any](produce func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if result, err := produce(r); err != nil {
			answer.Error(w, err)
		} else {
			answer.JSON(w, http.StatusOK, result)
		}
	})
}

func readJSON[T any](r *http.Request) (value T, err error) {
	body := json.NewDecoder(r.Body)
	body.DisallowUnknownFields()
	if err := body.Decode(&value); err != nil {
		return value, answer.Invalid(fmt.Errorf("the request's JSON: %w", err))
	}
	return value, nil
}
