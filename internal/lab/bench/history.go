package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const entryReports = 1000

// A history is what a national journal holds: every station's reports at each step up to now, but for one in a hundred.
type history struct {
	code            string
	step            time.Duration
	stations, count int
}

func historyStation(i int) (id, centre string) {
	return fmt.Sprintf("%c%04d", 'A'+i/10000, i%10000), fmt.Sprintf("BE%c%c", 'A'+i%31/26, 'A'+i%31%26)
}

func (h history) list() []byte {
	text, random := []byte("station,name,centre,lat,lon,data\n"), rand.New(rand.NewPCG(1, 1))
	for i := range h.stations {
		id, centre := historyStation(i)
		text = fmt.Appendf(text, "%s,站点%d,%s,%.3f,%.3f,%s\n",
			id, i, centre, 20+28*random.Float64(), 80+50*random.Float64(), h.code)
	}
	return text
}

// write returns a report from the middle of the history.
func (h history) write(ctx context.Context, url string, seed uint64) (sample *envelope.Report, err error) {
	j, err := journalAt(url)
	if err != nil {
		return nil, err
	}
	source := rand.NewChaCha8([32]byte{byte(seed)})
	random := rand.New(source)
	const delay = 20 * time.Second
	observed := time.Now().Add(-delay).Truncate(h.step).Add(-time.Duration(h.count/(h.stations*99/100)) * h.step)
	for left := h.count; left > 0; observed = observed.Add(h.step) {
		var entries []*journal.Entry
		for stations := range slices.Chunk(random.Perm(h.stations)[:min(left, h.stations*99/100)], entryReports) {
			reports, otime, arrived := make([]*envelope.Report,
				len(stations)), envelope.FormatOTime(observed), observed.Add(delay)
			stamp := envelope.FormatStamp(arrived)
			for i, station := range stations {
				id, centre := historyStation(station)
				reports[i] = &envelope.Report{
					Key:  envelope.RoutingKey(id, "NATIONAL", "SURF", h.code),
					Body: make([]byte, 100),
					Header: envelope.Header{
						Code:       h.code,
						Station:    id,
						Centre:     centre,
						OTime:      otime,
						FileName:   "Z_SURF_I_" + id + "_" + otime + "_O_AWS_FTM.BIN",
						RelayTime:  stamp,
						IngestTime: stamp,
					},
				}
				_, _ = source.Read(reports[i].Body) // It never fails.
				err := reports[i].Seal(arrived.Add(-time.Duration(random.IntN(1500)) * time.Millisecond))
				if err != nil {
					return nil, err
				}
			}
			e := journal.NewEntry(journal.Delivered, reports...)
			e.Time, entries, left = arrived, append(entries, e), left-len(reports)
			if sample == nil && left <= h.count/2 {
				sample = reports[0]
			}
		}
		if err := j.Write(ctx, entries...); err != nil {
			return nil, err
		}
	}
	return sample, nil
}

func journalAt(url string) (journal.Journal, error) {
	endpoint, err := sim.Endpoint(url)
	return journal.Journal{Endpoint: endpoint, Stream: "S.OBS.JOURNAL"}, err
}
