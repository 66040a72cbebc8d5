package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/metrelay/metrelay/internal/program/answer"
)

const (
	defaultLimit, maxLimit = 1000, 10000
	// pageBytes ends a page, so that large reports do not add up in memory.
	pageBytes = 4 << 20
	maxWait   = 60
	// quiet is the silence that is taken for the journal's end, which a stream does not signal.
	quiet = 25 * time.Millisecond
	// searchFor bounds a search through the past that finds little.
	searchFor = 5 * time.Second
)

// A Page is the answer to one pull.
type Page struct {
	Reports []Report `json:"reports"`
	// Cursor is what the next pull gives.
	Cursor string `json:"cursor"`
	// More says that the next pull need not wait.
	More bool `json:"more"`
	// Notices tell of reports that the consumer will not get.
	Notices []string `json:"notices,omitempty"`
}

// Pull answers with the reports after a cursor.
func (f *Feed) Pull(w http.ResponseWriter, request *http.Request) {
	f.serve(w, request, func(r *reading) error {
		limit, limitErr := number(request, "limit", maxLimit)
		wait, waitErr := number(request, "wait", maxWait)
		if err := answer.Invalid(errors.Join(limitErr, waitErr)); err != nil {
			return err
		}
		page, err := r.page(request.Context(), cmp.Or(limit, defaultLimit), time.Duration(wait)*time.Second)
		if err == nil {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeWait))
			// A stalled consumer gives up its place.
			answer.JSON(w, http.StatusOK, page)
		}
		return err
	})
}

func number(request *http.Request, name string, most int) (int, error) {
	text := request.URL.Query().Get(name)
	n, err := strconv.Atoi(cmp.Or(text, "0"))
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%s=%.20s is not a whole number from 0 to %d", name, text, most)
	}
	return n, nil
}

func (r *reading) page(ctx context.Context, limit int, wait time.Duration) (Page, error) {
	page, size, asked := Page{Reports: []Report{}}, 0, time.Now()
	add := func(report Report) bool {
		page.Reports, size = append(page.Reports, report), size+len(report.Body)
		return len(page.Reports) < limit && size < pageBytes
	}
	for {
		patience := quiet
		if len(page.Reports) == 0 {
			patience = max(quiet, wait-time.Since(asked))
		}
		silence, cancel := context.WithTimeout(ctx, patience)
		room, err := r.next(silence, add)
		cancel()
		present, spent := r.passed.After(asked), time.Since(asked)
		switch {
		case errors.Is(err, context.DeadlineExceeded),
			err == nil && room && present && (len(page.Reports) > 0 || spent >= wait):
		case err != nil:
			return page, err
		case !room || spent > max(wait, searchFor):
			page.More = true
		default:
			continue
		}
		page.Cursor, page.Notices = r.at.String(), r.notices
		return page, nil
	}
}
