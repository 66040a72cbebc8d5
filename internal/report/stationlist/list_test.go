package stationlist

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/metrelay/metrelay/internal/program/when"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readString(t *testing.T, text string) (*List, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "list")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path, "")
}

func same(a, b *List) bool {
	return reflect.DeepEqual(a.All(), b.All()) && reflect.DeepEqual(a.Columns(), b.Columns())
}

func TestSample(t *testing.T) {
	list := must(Read("testdata/stations.csv", ""))
	at := func(day, hour, minute int) time.Time { return time.Date(2027, 1, day, hour, minute, 0, 0, time.UTC) }
	s := list.Find("58847")
	if s.Name != "福州" || s.Centre != "BEFZ" || s.Lat != 26.08 ||
		s.Excused[0] != (when.Span{Start: at(2, 8, 0), End: at(2, 10, 1)}) {
		t.Errorf("got %+v", s)
	}
	duties := list.Find("59134").Duties
	if len(duties) != 2 || duties[1].During.End.Format(time.DateTime) != "2027-07-01 00:00:00" {
		t.Errorf("got %+v", duties)
	}
	for column, want := range map[string]string{"elevation": "450.5", "类型": "区域自动气象站", "lon": "119.39"} {
		if got, _ := list.Find("F1001").Value(column); got != want {
			t.Errorf("%s is %q, want %q", column, got, want)
		}
	}
}

func TestSavedOtherwise(t *testing.T) {
	clean := string(must(os.ReadFile("testdata/stations.csv")))
	want := must(readString(t, clean))
	book := excelize.NewFile()
	for i, line := range strings.Split("台站表\n\n"+clean, "\n") {
		for j, text := range strings.Split(line, ",") {
			cell := must(excelize.CoordinatesToCellName(j+1, i+1))
			err := book.SetCellStr("Sheet1", cell, text)
			if day, notDate := time.Parse(time.DateOnly, text); notDate == nil {
				err = book.SetCellValue("Sheet1", cell, day)
			}
			must(0, err)
		}
	}
	for name, text := range map[string]string{
		"workbook": must(book.WriteToBuffer()).String(),
		"GBK":      must(simplifiedchinese.GBK.NewEncoder().String(clean)),
		"UTF-16": must(unicode.UTF16(unicode.LittleEndian,
			unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))),
		"title":      "\ufeff福建省台站表,,\r\n\r\n" + strings.ReplaceAll(clean, "\n", "\r\n") + ",,\r\n合计,3\r\n",
		"semicolons": strings.NewReplacer(",", ";", "26.08", "26,08").Replace(clean),
		"English":    strings.NewReplacer("区站号", "Station ID", "纬度", "Latitude (°N)", "应报资料", "Data").Replace(clean),
		"degrees": strings.NewReplacer("26.08", `26°04'48"N`, "119.28", "东经119度16分48秒", "26.05", "2603", "24.48",
			"242848", "118.07", "1180412").Replace(clean),
		"numbers": strings.NewReplacer("58847", "58847.0", "F1001", " ｆ1001", "2020-01-15",
			"2020/1/15").Replace(clean),
		"Beijing": strings.NewReplacer("免考时段", "免考时段（北京时）", "08:00 ~ 2027-01-02 10:00",
			"16:00至18:00").Replace(clean),
	} {
		if got, err := readString(t, text); err != nil || !same(got, want) {
			t.Errorf("%s: got %+v, %v", name, got.All(), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "no row names a station column",
		"station\n":                            "lists no station",
		"station,lat,lon\n58847,119.3,26.1":    `row 2: column "lat": "119.3" is not an angle up to 90`,
		"station,lat,lon\n58847,2675,11917":    "not an angle",
		"station,lat,lon\n58847,26,":           "only one of",
		"station,from\n58847,01/02/2027":       "year first",
		"station,data\n58847,hourly":           "not a data code",
		"station,name\n,Fuzhou":                "no station",
		"station,name\n58847,a,b":              "beyond the last heading",
		"station,name\n58847,\"a\n58848,b\n":   "not closed",
		"station,站号\n":                         "mean the same",
		"id,centre\n58847,BEFZ\n58847,BEHZ":    "both BEFZ and BEHZ",
		"id,excused\n58847,2027-02 ~ 2027-01":  "ends before",
		"station,name\n58847,\xb8\xa3\xd6\xdd": "--encoding gbk",
		"\xd0\xcf\x11\xe0":                     "save it as .xlsx",
	} {
		if _, err := readString(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
