package subscribers

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/monitor/feed"
)

// get reports whether the server answered with a result.
func get[T any](s site, path string, into *T) bool {
	response, err := (&http.Client{Timeout: labtest.Patience}).Get(s.http + "/api/v1/" + path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(into) == nil
}

func TestACursorOutlivesARestart(t *testing.T) {
	s := national(t)
	var page feed.Page
	labtest.Eventually(t, "a first cursor", func() bool { return get(s, "pull", &page) })
	s.pass(reports("BEFZ", 0, 20))
	s.restart()
	s.pass(reports("BEFZ", 20, 10))
	var got []string
	labtest.Eventually(t, "three reports", func() bool {
		if get(s, "pull?topic=obs&cursor="+page.Cursor+"&filter="+url.QueryEscape(`IIIII == "58003"`), &page) {
			for _, r := range page.Reports {
				got = append(got, r.FileName)
			}
		}
		return len(got) >= 3
	})
	if slices.Sort(got); !slices.Equal(got, []string{"BEFZ-13", "BEFZ-23", "BEFZ-3"}) {
		t.Errorf("got %v", got)
	}

	labtest.Eventually(t, "the page's figures", func() bool {
		var published subscription.Survey
		var list []subscription.Status
		return get(s, "published", &published) && published.Reports == 30 && len(published.Codes[0].Senders) == 30 &&
			get(s, "subscriptions", &list) && list[0].Waiting == 30 && list[0].Recent != nil &&
			list[0].Recent.Reports == 30
	})
}
