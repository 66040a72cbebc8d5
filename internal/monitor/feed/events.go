package feed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// keepAlive keeps proxies from closing a quiet stream, and the consumer's cursor from ageing out of the journal.
	keepAlive = 15 * time.Second
	// writeWait frees the place of a consumer that has stopped reading.
	writeWait = 10 * time.Minute
)

// Events answers with a stream of server-sent events, one for each report. An event's id is a cursor.
func (f *Feed) Events(w http.ResponseWriter, request *http.Request) {
	f.serve(w, request, func(r *reading) error {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-store")
		// The status is sent by now. After any failure the consumer resumes, and learns of it then.
		_ = r.stream(request.Context(), w)
		return nil
	})
}

func (r *reading) stream(ctx context.Context, w http.ResponseWriter) (err error) {
	control := http.NewResponseController(w)
	send := func(report Report) bool {
		var data []byte
		data, err = json.Marshal(report)
		if err == nil {
			err = r.writeNotices(w) // A consumer that resumes from this report's id must have had them.
		}
		if err == nil {
			_, err = fmt.Fprintf(w, "id: %s\ndata: %s\n\n", r.at, data)
		}
		return err == nil
	}
	for alive := (time.Time{}); err == nil; {
		err = r.writeNotices(w)
		if err == nil && time.Since(alive) >= keepAlive {
			alive = time.Now()
			_, err = fmt.Fprintf(w, "id: %s\n\n", r.at) // With no data it moves the cursor and is no event.
		}
		if err = cmp.Or(err, control.Flush(), control.SetWriteDeadline(time.Now().Add(writeWait))); err != nil {
			break
		}
		silence, cancel := context.WithDeadline(ctx, alive.Add(keepAlive))
		if _, readErr := r.next(silence, send); !errors.Is(readErr, context.DeadlineExceeded) {
			err = cmp.Or(err, readErr)
		}
		cancel()
	}
	return err
}

func (r *reading) writeNotices(w http.ResponseWriter) error {
	for _, notice := range r.notices {
		if _, err := fmt.Fprintf(w, "event: notice\ndata: %s\n\n", strings.ReplaceAll(notice, "\n", " ")); err != nil {
			return err
		}
	}
	r.notices = nil
	return nil
}
