package identify_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

const (
	metar     = "SACI31 ZBBB 312300\r\r\nMETAR ZSAM NIL=\r\r\n"
	tsunami   = "WEPA41 RJTD 312300\r\r\nTSUNAMI\r\r\n"
	sigmetXML = "<?xml version='1.0'?>\n<!-- made -->\n<w:SIGMET xmlns:w='http://icao.int/iwxxm/2023-1'></w:SIGMET>"
	capAlert  = "<?xml version='1.0' encoding='GBK'?><alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'>" +
		"<sender>\xb9\xfa</sender><sent> 2026-03-02T14:00:00+08:00 </sent></alert>"
)

func framed(bulletin string) string { return "\x01\r\r\n001\r\r\n" + bulletin + "\x03" }

func record(bulletin string) string { return fmt.Sprintf("%08d00%s", len(bulletin), bulletin) }

func TestWarningsAreUrgent(t *testing.T) {
	c := catalog.Builtin()
	collected := "<MeteorologicalBulletin><meteorologicalInformation><VolcanicAshAdvisory/>"
	for _, f := range []struct {
		name, body string
		urgent     bool
	}{
		{"cap.xml", capAlert, true},
		{"Z_SURF_I_58847_20260301060000_R_AWS_FTM.XML", capAlert, true},
		{"sigmet", "\ufeff" + sigmetXML, true},
		{"collected", collected, true},
		{"A_LVCI31ZBBB312300_C_ZBBB_20260331230000.xml.xz", "x", true},
		{"A_LYCI31_C_ZBBB_20260331230000.xml", "x", true},
		{"headed", "LSCI31 ZBBB 312300\r\r\n<x/>", true},
		{"cyclone", "FKPQ30 RJTD 312300\n", true},
		{"ash", "FVXX20 KNES 312300\n", true},
		{"earthquake", "SEXX01 BABJ 312300\n", true},
		{"records", record(framed(metar)) + record(framed(tsunami)), true},
		{"unframed records", record(strings.TrimSpace(metar)) + record(tsunami), true},
		{"bulletins", strings.Repeat(framed(metar), 500) + framed(tsunami), true},
		{"after BUFR", bufr4 + "\r" + tsunami, true},
		{"BEFZ00000007.ua", metar, true},
		{"BEFZ00000007.UB.gz", "x", true},
		{"alert.gz", gzipped(t, capAlert), true},
		{"batch.zip", zipped(t, metar, tsunami), true},
		{"BEFZ00000007.a", record(framed(metar)) + record(framed(metar)), false},
		{"batch.zip", zipped(t, metar), false},
		{"status.xml", "<status><alert/></status>", false},
		{"notes", "WE SENT WSCI31 ZBBB 312300 TWICE\nWIND 1200 312300\n", false},
	} {
		if r := identify.File(c, f.name, []byte(f.body), modified, identify.Facts{}); r.Urgent != f.urgent {
			t.Errorf("%s: urgent is %v: %+v", f.name, r.Urgent, r)
		}
	}
}

func BenchmarkFile(b *testing.B) {
	c := catalog.Builtin()
	for name, body := range map[string][]byte{
		"Z_SURF_I_58847_20260301060000_O_AWS_FTM.BIN": []byte(bufr4),
		"megabyte.txt": []byte(strings.Repeat("ZSAM 312300Z 04003MPS CAVOK 12/05 Q1024 NOSIG=\r\r\n", 21000)),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				identify.File(c, name, body, modified, identify.Facts{})
			}
		})
	}
}
