package identify_test

import (
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

// Section 1 of each gives 2026-03-01 06:00 and land surface data.
const (
	bufr4 = "BUFR\x00\x00\x23\x04" +
		"\x00\x00\x17\x00\x00\x26\x00\x00\x00\x00\x00\x02\x00\x17\x00\x07\xea\x03\x01\x06\x00\x00\x00" + "7777"
	bufr3 = "BUFR\x00\x00\x22\x03" + "\x00\x00\x12\x00\x00\x62\x00\x00\x00\x01\x0d\x01\x1a\x03\x01\x06\x00\x00" +
		"data7777"
)

var modified = time.Date(2026, 4, 1, 0, 10, 0, 0, time.UTC)

// facts spells a result as "code station time mark", with - for what is absent.
func facts(r identify.Result) string {
	words := []string{r.Code, r.Station, envelope.FormatOTime(r.Time), r.Mark}
	for i, word := range words {
		if word == "" {
			words[i] = "-"
		}
	}
	return strings.Join(words, " ")
}

var files = []struct{ name, body, want string }{
	{"Z_SURF_I_58847_20260301060000_O_AWS_FTM.BIN", bufr4, "A.0001.0044.R001 58847 20260301060000 -"},
	{"z_surf_i_58847_20260301070000_o_aws_ftm_pqc-ccb.bin", bufr4, "A.0001.0044.R001 58847 20260301070000 CCB"},
	{"Z_SURF_I_F1234_20260301060000_O_AWS_FTM.BIN", "x", "A.0001.0042.R002 F1234 20260301060000 -"},
	{"Z_SURF_C_BEFZ-REG_20260301060102_O_AWS_FTM.txt", "x", "A.0001.0028.R001 - 20260301060102 -"},
	{"Z_SURF_I_CASBJ_20260301060000_O_AWS-MM_FTM.BIN", "x", "A.0001.0043.R001 CASBJ 20260301060000 -"},
	{"Z_RADR_I_Z9591_20260301060000_O_DOR_SA_CAP.bin.bz2", "x", "J.0010.0001.R001 Z9591 20260301060000 -"},
	{"Z_CAWN_I_58847_20260301060000_O_AER-AAP.TXT", "x", "G.9999.9999.R001 58847 20260301060000 -"},
	{"Z_SURF_I_58847_20260301060000_O_NEW.BIN", bufr4, "A.9999.9999.R001 58847 20260301060000 -"},
	{"Z_SAND_DDS_C5_58847_2026030106.TXT", "x", "Z.9999.9999.R001 58847 20260301060000 -"},
	{"Z_SURF_I_58847_20261399000000_O_AWS_FTM.BIN", bufr4, "A.0001.0044.R001 58847 20260301060000 -"},
	{"A_ISMN01BABJ312300RRA_C_BABJ_20260101001000_1.bin", "x", "A.0001.0018.R001 - 20251231230000 RRA"},
	{"A_ISSN01BABJ010000_C_BABJ_20260228235000_1.bin", "x", "A.0001.0021.R001 - 20260301000000 -"},
	{"WIGOS_0-20000-0-58847_20260302T060000.bufr4", bufr4, "A.0001.0018.R001 58847 20260302060000 -"},
	{"WIGOS_0-156-1-HILL_2026-03-02T0605.csv", "x", "Z.9999.9999.R001 0-156-1-HILL 20260302060500 -"},
	{"metar", "\x01\r\r\n001\r\r\nSACI31 ZBBB 312330 CCA\r\r\n", "A.0001.0005.R001 - 20260331233000 CCA"},
	{"warning", "\ufeffZCZC 001\nWTPQ20 BABJ 010000\n", "Z.9999.0001.R001 - 20260401000000 -"},
	{"headed", "ISMN01 BABJ 010600\r\r\n" + bufr4, "A.0001.0018.R001 - 20260301060000 -"},
	{"no ii", "SACI ZBBB 312330 CCB\nMETAR=", "A.0001.0005.R001 - 20260331233000 CCB"},
	{"one i", "WSCI2 ZBBB 312330\n", "Z.9999.0001.R001 - 20260331233000 -"},
	{"short mark", "SACI31 ZBBB 312330 RR\n", "A.0001.0005.R001 - 20260331233000 -"},
	{"long mark", "SACI31 ZBBB 312330 CCB2\n", "A.0001.0005.R001 - 20260331233000 -"},
	{"no line end", "SACI31 ZBBB 312330", "A.0001.0005.R001 - 20260331233000 -"},
	{"one line", "zczc 123 SMCI01 BABJ 311800\nAAXX", "A.9999.0001.R001 - 20260331180000 -"},
	{"counted", "****0000000060****\nISMN01 BABJ 010600 RRA\n" + bufr4, "A.0001.0018.R001 - 20260301060000 RRA"},
	{
		"AFTN", "ZCZC ABC1 312331\r\nGG" + strings.Repeat(" ZBBBYPYX", 21) + "\r\n312331 ZSAMYMYX\r\n\x02" + metar,
		"A.0001.0005.R001 - 20260331230000 -",
	},
	{"SPECI", "SPCI31 ZBBB 312330\n", "A.9999.0002.R001 - 20260331233000 -"},
	{"TAF", "FTCI31 ZBBB 312300\n", "M.9999.0001.R001 - 20260331230000 -"},
	{"TEMP", "USCI01 BABJ 311200\n", "B.9999.0001.R001 - 20260331120000 -"},
	{"sounding", "IUSC01 BABJ 311200\n", "B.9999.0002.R001 - 20260331120000 -"},
	{"cap.xml", capAlert, "Z.9999.0001.R001 - 20260302060000 -"},
	{"obs_2026030107.bufr", bufr4, "A.0001.0018.R001 - 20260301060000 -"},
	{"obs_2026020107.txt", "SACI31 ZBBB 010600\n", "A.0001.0005.R001 - 20260201060000 -"},
	{"obs_2026020107.txt", "x", "Z.9999.9999.R001 - 20260201070000 -"},
	{"A_SACIZBBB312300_C_BABJ_20260331230500.txt", "x", "A.0001.0005.R001 - 20260331230000 -"},
	{"Z_SURF_I_58847_20260301060000_O_AWS_FTM-CCA.BIN.gz", "x", "A.0001.0044.R001 58847 20260301060000 CCA"},
	{"Z_SURF_I_F1234_20260301060000_O_AWS_FTM.BIN.Z", "x", "A.0001.0042.R002 F1234 20260301060000 -"},
	{"T_RADR_I_ZF001_20260301060000_O_DOR_X_CRA.bin", "x", "J.0010.0001.R001 ZF001 20260301060000 -"},
	{"Z_RADR_I_Z9591_20260301060000_P_DOR_SA_R.bin", "x", "J.9999.9999.R001 Z9591 20260301060000 -"},
	{"Z_RADA_C_BABJ_20260301060000_P_DOR_MOSAIC.bin", "x", "J.9999.9999.R001 - 20260301060000 -"},
	{"bare", bufr3, "A.0001.0018.R001 - 20260301060000 -"},
	{"值班 记录.doc", "about BUFR and more", "Z.9999.9999.R001 - 20260401001000 -"},
}

func TestFile(t *testing.T) {
	c := catalog.Builtin()
	for _, f := range files {
		if got := facts(identify.File(c, f.name, []byte(f.body), modified, identify.Facts{})); got != f.want {
			t.Errorf("%s: got %s, want %s", f.name, got, f.want)
		}
	}
}

func TestFlagsOverrideAndStandInsWarn(t *testing.T) {
	c := catalog.Builtin()
	given := identify.Facts{Code: "M.0001.0001.R001", Station: "54511", Time: modified, Mark: "CCC"}
	if r := identify.File(c, files[1].name, []byte(bufr4), modified, given); r.Facts != given || len(r.Warnings) > 0 {
		t.Errorf("with flags: %+v", r)
	}
	if r := identify.File(c, "notes", []byte("x"), modified, identify.Facts{}); len(r.Warnings) != 2 {
		t.Errorf("with nothing known: %+v", r)
	}
}

var wholeFiles = []struct {
	name, body string
	heldFrom   int // a shorter start does not yet show the format
}{
	{"a.bin", bufr4, 0},
	{"a.bin", "ISMN01 BABJ 010600\r\r\n" + bufr3, 19},
	{"a.bin", "\x01\r\r\n001\r\r\nISMN01 BABJ 010600\r\r\n" + bufr4 + "\r\r\n\x03", 2},
	{"a.txt", "\x01\r\r\n001\r\r\nSACI31 ZBBB 312330\r\r\nMETAR=\r\r\n\x03", 2},
	{"a.b", "0000002500\x01\r\r\nSACI31 ZBBB 312330\r\n\x03", 11},
	{"Z_SURF_I_58847_20260301060000_O_AWS_FTM.txt", "58847 \xb9\xfa=\rNNNN", 0},
	{"a", "LACI31 ZBBB 312300\r\r\n<?xml version='1.0'?><a></a>", 22},
	{"a.XML", "<?xml version='1.0' encoding='GBK'?><a><b c='\xb9\xfa'/><![CDATA[x]]></a>", 0},
}

func TestEndedOnlyAtTheLastByte(t *testing.T) {
	c := catalog.Builtin()
	for _, f := range wholeFiles {
		for n := range len(f.body) + 1 {
			ended, err := identify.Ended(c, f.name, []byte(f.body[:n]))
			if whole := n == len(f.body); ended != whole || (n >= f.heldFrom && (err == nil) != whole) {
				t.Errorf("%q: ended %v, %v", f.body[:n], ended, err)
			}
		}
	}
	if _, err := identify.Ended(c, "a.grb", []byte("GRIB and a half")); err == nil {
		t.Error("a GRIB file that is cut short is not held")
	}
	for _, body := range []string{
		"plain text", "GRIB, perhaps with more to come 7777", bufr4 + strings.Repeat("\x00", 500),
		"<?xml version='1.0'?><a></b>",
	} {
		if ended, err := identify.Ended(c, "a", []byte(body)); ended || err != nil {
			t.Errorf("%.40q should wait until it stops changing: %v, %v", body, ended, err)
		}
	}
}

func TestWholeFilesAreNotHeld(t *testing.T) {
	const (
		grib1   = "GRIB\x00\x00\x10\x01data7777"
		grib2   = "GRIB\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x1c7777data7777"
		nothing = "ISMN02 BABJ 010600\r\r\nNIL=\r\r\n"
		product = "HHXA50 BABJ 010000\r\r\n"
	)
	c := catalog.Builtin()
	for body, held := range map[string]bool{
		nothing:                                  false,
		"ZCZC 1\n" + nothing + "NNNN":            false,
		bufr4 + "\r\r\n" + nothing:               false,
		grib1 + "\x00G":                          false,
		product + grib2 + grib1 + "x":            false,
		product + "GRIB FILES ARE LATE":          false,
		framed(metar) + "\x00":                   false,
		"\x01\r\r\n001\r\r\n" + tsunami:          false,
		"ZCZC 001\r\r\n" + tsunami:               false,
		"ZCZC 001\r\r\n" + metar:                 true,
		bufr4 + "\r\r\n" + nothing[:21]:          true,
		"\x01\n" + tsunami[:21] + sigmetXML[:60]: true,
		grib2[:20]:                               true,
		product + grib2[:22]:                     true,
		grib2 + product + grib1[:10]:             true,
		tsunami[:21] + sigmetXML[:60]:            true,
		record(framed(tsunami))[:40]:             true,
	} {
		if _, err := identify.Ended(c, "a.bin", []byte(body)); (err != nil) != held {
			t.Errorf("%q: got %v, want held %v", body, err, held)
		}
	}
}

func TestCheckBody(t *testing.T) {
	for _, c := range []struct {
		kind       catalog.Kind
		body, want string
	}{
		{catalog.Any, "anything", ""},
		{catalog.BUFR, bufr4 + "\x00\x00" + bufr3, ""},
		{catalog.BUFR, bufr4 + bufr3[:20], "message 2 has 20 of its 34 bytes"},
		{catalog.BUFR, bufr4[:34] + "x", "7777"},
		{catalog.BUFR, "text", "no BUFR"},
		{catalog.XML, "\xff\xfe<\x00a\x00/\x00>\x00", ""},
		{catalog.XML, "<a/><a/>", "one root"},
		{catalog.XML, "text", "outside"},
		{catalog.XML, strings.Repeat("<a>", 2000), "deep"},
		{catalog.JSON, "\ufeff{\"a\": 1}\r\n", ""},
		{catalog.JSON, "{a}", "invalid character"},
	} {
		err := identify.CheckBody(c.kind, []byte(c.body))
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s %.40q: got %v, want %q", c.kind, c.body, err, c.want)
		}
	}
}
