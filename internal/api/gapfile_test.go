package api_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/api"
)

func TestReadGaps(t *testing.T) {
	want := []api.Gap{
		{Station: "01001", Code: "A.0001.0044.R001", Time: time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC), Centre: "BEFZ"},
	}
	for _, text := range []string{
		"\ufeffstation,code,time,centre,name,cause\n01001,A.0001.0044.R001,2027-01-02T08:00:00Z,BEFZ,福州,silent\n",
		"station;code;time\r\n1001;A.0001.0044.R001;2027/1/2 8:00;BEFZ;\xb8\xa3\r\n;;\r\n",
		`"01001","A.0001.0044.R001","2027-01-02 16:00 BJT","BEFZ"`,
		"01001    A.0001.0044.R001  2027-01-02T08:00:00Z  BEFZ    silent\n\nMissing: 1 reports of 1 stations.\n",
		`{"reports":[{"station":"01001","code":"A.0001.0044.R001","time":"2027-01-02T08:00:00Z","centre":"BEFZ"}]}`,
	} {
		if got, err := api.ReadGaps(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"Nothing is missing.": "lists no report", "A.0001.0044.R001,58847": "does not start with",
		"58847,A.0001.0044.R001,1/2/2027": "year first", "PK\x03\x04": "save it as CSV",
	} {
		if _, err := api.ReadGaps(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
