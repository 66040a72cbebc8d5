package feed_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/monitor/feed"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

type fixture struct {
	*testing.T
	url   string
	write func(names ...string)
}

func start(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	address := labtest.Vhost(t).AMQP
	j := journal.Journal{Stream: "S"}
	labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(address)))
	_, err := labtest.Channel(t, address).QueueDeclare("S", true, false, false, false,
		amqp.Table{"x-queue-type": "stream"})
	labtest.Must(t, err)
	f, mux := feed.New(j, func() *stationlist.List { return nil }), http.NewServeMux()
	mux.HandleFunc("/pull", f.Pull)
	mux.HandleFunc("/events", f.Events)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return fixture{t, server.URL, func(names ...string) {
		var reports []*envelope.Report
		for _, name := range names {
			reports = append(reports, &envelope.Report{
				Key: "R.1", Body: []byte(name + "\n\xff"),
				Header: envelope.Header{
					Code:     "A.1.1.1",
					Centre:   "BEFZ",
					FileName: name,
					SendTime: "20270102080000",
					SHA256:   envelope.Digest([]byte(name + "\n\xff")),
				},
			})
		}
		stored, err := journal.NewEntry(journal.Delivered, reports...).Encode()
		labtest.Must(t, err)
		labtest.Must(t,
			j.Endpoint.Send(t.Context(), broker.Message{Key: "S", Publishing: amqp.Publishing{Body: stored}}))
	}}
}

type answer struct {
	StatusCode int
	Body       io.Reader
}

func (f fixture) get(path, lastEvent string) answer {
	request, err := http.NewRequestWithContext(f.Context(), http.MethodGet, f.url+path, nil)
	labtest.Must(f, err)
	request.Header.Set("Last-Event-ID", lastEvent)
	response, err := (&http.Client{Timeout: labtest.Patience}).Do(request)
	labtest.Must(f, err)
	f.Cleanup(func() { response.Body.Close() })
	return answer{response.StatusCode, response.Body}
}

func (f fixture) pull(query string) (page feed.Page) {
	labtest.Must(f, json.NewDecoder(f.get("/pull?"+query, "").Body).Decode(&page))
	return page
}

func TestPullsMissNothingAndRepeatNothing(t *testing.T) {
	f := start(t)
	f.write("before")
	cursor := f.pull("").Cursor
	f.write("a", "b", "unwanted", "c")
	f.write("unwanted")
	f.write("d", "e")
	var got []string
	for len(got) < 5 {
		page := f.pull("limit=2&wait=30&cursor=" + cursor + "&filter=" + url.QueryEscape(`FileName != "unwanted"`))
		if cursor = page.Cursor; len(page.Reports) == 0 || len(page.Reports) > 2 {
			t.Fatalf("after %v: %+v", got, page)
		}
		for _, r := range page.Reports {
			got = append(got, strings.TrimSuffix(string(r.Body), "\n\xff"))
		}
	}
	if rest := f.pull("cursor=" + cursor); fmt.Sprint(got) != "[a b c d e]" || len(rest.Reports) > 0 || rest.More {
		t.Errorf("got %v, then %+v", got, rest)
	}
	if past := f.pull("from=1h&limit=1"); len(past.Reports) != 1 || past.Reports[0].FileName != "before" || !past.More {
		t.Errorf("from the past: %+v", past)
	}
}

func TestAStreamResumesWithinAnEntry(t *testing.T) {
	f := start(t)
	first := func(response answer) (id, name string) {
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if text, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
				id = text
			} else if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				var r feed.Report
				labtest.Must(t, json.Unmarshal([]byte(data), &r))
				return id, r.FileName
			}
		}
		return "", "the end"
	}
	stream := f.get("/events", "")
	f.write("a", "b")
	f.write("c")
	var got []string
	for range 3 {
		id, name := first(stream)
		got, stream = append(got, name), f.get("/events?from=1h", id)
	}
	if !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %v", got)
	}
}

func TestRefusals(t *testing.T) {
	f := start(t)
	f.write("a")
	for query, want := range map[string]int{
		"cursor=1.0.0.other": http.StatusGone, "cursor=1.999.0.other": http.StatusGone,
		"cursor=2.0.0.x": http.StatusBadRequest,
		"filter=IIII":    http.StatusBadRequest, "filter=station.lat>1": http.StatusBadRequest,
		"limit=-1": http.StatusBadRequest,
		"cusor=1":  http.StatusBadRequest, "filter=%": http.StatusBadRequest, "from=2999-01-01": http.StatusBadRequest,
	} {
		if got := f.get("/pull?"+query, "").StatusCode; got != want {
			t.Errorf("%s: got %d, want %d", query, got, want)
		}
	}
}

func TestNamesThatAreNotUTF8StayDistinct(t *testing.T) {
	f := start(t)
	cursor := f.pull("").Cursor
	f.write("\xb8\xa3.txt", "\xb8\xa4.txt", "%B8%A4.txt", "福.txt")
	var got []string
	for _, r := range f.pull("wait=30&cursor=" + cursor).Reports {
		got = append(got, fmt.Sprint(r.FileName, r.Escaped))
	}
	want := []string{"%B8%A3.txt[FileName]", "%B8%A4.txt[FileName]", "%B8%A4.txt[]", "福.txt[]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
