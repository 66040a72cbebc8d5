package web

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/monitor"
)

func TestAFileIsRefusedRatherThanCut(t *testing.T) {
	s := &Server{Options: Options{Topics: []*monitor.Topic{{}}}}
	for count, want := range map[int]int{api.MaxRows: http.StatusOK, api.MaxRows + 1: http.StatusBadRequest} {
		w := httptest.NewRecorder()
		handler := exported(s, missingSheet, func(question) (api.Missing, error) {
			return api.Missing{Count: count}, nil
		})
		handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/missing?format=csv", nil))
		if w.Code != want {
			t.Errorf("%d rows: got %d %s", count, w.Code, w.Body)
		}
	}
}

func TestWrongLoginsShutOutTheirAddressAlone(t *testing.T) {
	handler := newLogins(config.HTTP{Readers: []string{"night:the-password"}}).guard(Read,
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	try := func(client, password string, want int) {
		t.Helper()
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		r.RemoteAddr = client
		r.SetBasicAuth("night", password)
		if handler.ServeHTTP(w, r); w.Code != want {
			t.Errorf("%s with %s: got %d, want %d", client, password, w.Code, want)
		}
	}
	for range freeFailures {
		try("127.0.0.1:1", "the-password", http.StatusOK)
		try("127.0.0.1:1", "wrong", http.StatusUnauthorized)
	}
	try("127.0.0.1:2", "wrong", http.StatusTooManyRequests)
	try("127.0.0.1:2", "the-password", http.StatusTooManyRequests)
	try("127.0.0.2:1", "the-password", http.StatusOK)
}
