package stationlist

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestOtherSystemsLists(t *testing.T) {
	for name, text := range map[string]string{
		"WIGOS as station": "StationId\tIndexNbr\tLatitude\tLongitude\n0-20000-0-54511\t54511\t39 48 00N\t116 28 12E\n",
		"station as name": "Station;WIGOS Station Identifier(s);Latitude;Longitude\n" +
			"BEIJING SOUTH;0-156-0-9|secondary, 0-20000-0-54511|primary;39.8;116.47\n",
		"traditional": "wigos_station_identifier,traditional_station_identifier,lat,lon\n" +
			"0-156-0-7,54511,39.8,116.47\n",
		"row numbers":      "id,wigos_id,lat,lon\n1,0-20001-0-54511,39.8,116.47\n",
		"long row numbers": "id,wigos,lat,lon\n1000,0-20000-0-54511,39.8,116.47\n",
		"database keys":    "id,station,lat,lon\n70001,0-20000-0-54511,39.8,116.47\n",
		"spaces":           "Station list\n  ID  lat\tlon \n 54511   39.8 116.47\n",
		"exponents":        "station,lat,lon\n5.4511E+04,3.98E+01,1.1647e2\n",
		"totals":           "站名,区站号,纬度,经度\n共和,54511,39.8,116.47\n合 计,2000\n",
		"minutes":          "站号,纬度(度.分),经度（度分）\n54511,39.48,116.2812\n",
	} {
		list, err := readString(t, text)
		if s := list.Find("54511"); err != nil || len(list.All()) != 1 || s == nil || s.Lat != 39.8 || s.Lon != 116.47 {
			t.Errorf("%s: got %+v of %d, %v", name, s, len(list.All()), err)
		}
	}
}

func TestLongColumnsOfMinutes(t *testing.T) {
	for _, c := range []struct {
		name, heading  string
		rows, degrees  int
		last           string
		lat, longitude float64
	}{
		{"no unit", "lat,lon", 40, 3, "30.3,110.45", 30.5, 110.75},
		{"short", "lat,lon", 5, 3, "30.3,110.45", 30.3, 110.45},
		{"one town", "lat,lon", 40, 1, "30.3,110.45", 30.3, 110.45},
		{"in degrees", "lat (°),经度（度）", 40, 3, "30.3,110.45", 30.3, 110.45},
		{"reaching .60", "lat,lon", 40, 3, "30.6,110.75", 30.6, 110.75},
	} {
		text := "station," + c.heading + "\n"
		for i := range c.rows {
			text += fmt.Sprintf("%d,%d.%02d,%d.%02d\n", 57000+i, 30+i%c.degrees, i, 110+i%c.degrees, 59-i)
		}
		list := must(readString(t, text+"57999,"+c.last))
		if s := list.Find("57999"); s.Lat != c.lat || s.Lon != c.longitude {
			t.Errorf("%s: got %v, %v", c.name, s.Lat, s.Lon)
		}
	}
}

func TestClosingDateAndWideProvince(t *testing.T) {
	s := must(readString(t, "站号,省份,撤销日期,结束日期\n54511,Ｂｅｉｊｉｎｇ,2026-05-31,2030-01-01\n")).Find("54511")
	if s.Centre != "BEPK" || s.Duties[0].During.End.Format(time.DateOnly) != "2026-06-01" {
		t.Errorf("got %+v", s)
	}
	if s := must(readString(t, "站号,省中心\n54511,北　京\n")).Find("54511"); s.Centre != "BEPK" {
		t.Errorf("got %+v", s)
	}
}

func TestAmbiguousListsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"station,wigos\n54511,0-156-0-1\n54512,0-156-0-1": "row 3: 0-156-0-1 is given to both 54511 and 54512",
		"id name lat lon\n54511 39.8 116.47":              "row 2: it has 3 values under 4 headings",
		"id,lat (dd.mm),lon\n54511,39.80,116.47":          `"39.80" is not degrees and minutes`,
	} {
		if _, err := readString(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
