package deliver_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestACommandThatIsCutOffEndsWithItsChildren(t *testing.T) {
	t.Parallel()
	output, input, err := os.Pipe()
	labtest.Must(t, err)
	defer output.Close()
	ctx, cutOff := context.WithCancel(t.Context())
	go func() {
		_, _ = bufio.NewReader(output).ReadString('\n')
		cutOff()
	}()
	command := deliver.Command{Args: []string{"sh", "-c", "sleep 20 & echo started; wait"}, Output: input}
	taken, err := command.Take(ctx, []*envelope.Report{report("a", "1", "08", "", "one")})
	if taken != 0 || err == nil {
		t.Errorf("it took %d, with the error %v", taken, err)
	}
	labtest.Must(t, input.Close())
	labtest.Must(t, output.SetReadDeadline(time.Now().Add(10*time.Second)))
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a child still holds the command's output: %v", err)
	}
}
