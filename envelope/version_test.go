package envelope

import "testing"

func TestWhichReportsAreVersionsOfOneObservation(t *testing.T) {
	const (
		stem     = "Z_SURF_I_58847_20270102080000_O_AWS_FTM"
		standard = stem + ".BIN"
		wigos    = "wigos_0-20000-0-58847_20270102T080000.bufr4"
	)
	for what, c := range map[string]struct {
		name   string
		change func(*Report)
		same   bool
	}{
		"new contents":            {standard, func(r *Report) { r.Body = []byte("new") }, true},
		"new contents, WIGOS":     {wigos, func(r *Report) { r.Body = []byte("new") }, true},
		"a correction":            {standard, func(r *Report) { r.FileName, r.BBB = stem+"-CCA.BIN", "CCA" }, true},
		"the dashed time":         {standard, func(r *Report) { r.OTime = "2027-01-02 08:00:00" }, true},
		"another sender":          {standard, func(r *Report) { r.Sender = "gateway" }, true},
		"a repeat":                {"a.txt", func(r *Report) { r.SendTime = "20270102090000" }, true},
		"another code":            {standard, func(r *Report) { r.Code = "A.1.1.2" }, false},
		"another station":         {standard, func(r *Report) { r.Station = "58846" }, false},
		"another time":            {standard, func(r *Report) { r.OTime = "20270102090000" }, false},
		"another name":            {standard, func(r *Report) { r.FileName = stem + ".XML" }, false},
		"a delayed bulletin":      {standard, func(r *Report) { r.BBB = "RRA" }, false},
		"an amendment":            {standard, func(r *Report) { r.BBB = "AAA" }, false},
		"a segment":               {standard, func(r *Report) { r.BBB = "PAB" }, false},
		"any name, new contents":  {"a.txt", func(r *Report) { r.Body = []byte("new") }, false},
		"any name, a correction":  {"a.txt", func(r *Report) { r.BBB = "CCA" }, false},
		"a Z name without a time": {"Z_SURF_latest.txt", func(r *Report) { r.Body = []byte("new") }, false},
	} {
		first := Report{Body: []byte("first"), Header: Header{
			Code: "A.1.1.1", Station: "58847", OTime: "20270102080000", FileName: c.name,
		}}
		second := first
		c.change(&second)
		if same := first.Observation() == second.Observation(); same != c.same {
			t.Errorf("%s: one observation is %t", what, same)
		}
	}
}

func TestVersionsRankByCorrectionThenSendTime(t *testing.T) {
	rising := []Header{
		{SendTime: "20270102080000.000"},
		{SendTime: "2027-01-02 08:00:00.5"},
		{SendTime: "20270102080001", BBB: "RRX"},
		{SendTime: "20270102070000", BBB: "CCA"},
		{SendTime: "20270102060000", FileName: "Z_A-ccb.BIN"},
		{SendTime: "20270102050000", BBB: "ccc"},
	}
	for i, higher := range rising[1:] {
		if higher.Version().Compare(rising[i].Version()) != 1 {
			t.Errorf("%+v does not replace %+v", higher, rising[i])
		}
	}
	dashed := Header{SendTime: "2027-01-02 08:00:00"}
	if dashed.Version() != rising[0].Version() {
		t.Error("two spellings of one time rank differently")
	}
}
