package bench

import (
	"fmt"

	"github.com/metrelay/metrelay/internal/lab"
)

// sizeQuery is Erlang that prints three sums over the quorum queues of a virtual host whose names have a prefix:
// messages, the bytes of their bodies, and the bytes of their files. It first has the broker's shared
// write-ahead log moved into each queue's own files.
const sizeQuery = `
ra_log_wal:force_roll_over(ra_log_wal),
timer:sleep(5000),
Sizes = [begin
    {Server, _} = Leader = amqqueue:get_pid(Q),
    {ok, {_, #{num_messages := Count, enqueue_message_bytes := Ready, checkout_message_bytes := Held}}, _} =
        ra:local_query(Leader, fun rabbit_fifo:overview/1),
    Folder = ra_env:server_data_dir(quorum_queues, ra_directory:uid_of(quorum_queues, Server)),
    Disk = filelib:fold_files(Folder, "", true, fun(File, Sum) -> Sum + filelib:file_size(File) end, 0),
    [Count, Ready + Held, Disk]
  end || Q <- rabbit_amqqueue:list(<<%q>>), string:prefix(element(4, amqqueue:get_name(Q)), %q) /= nomatch],
list_to_tuple([lists:sum([lists:nth(I, S) || S <- Sizes]) || I <- [1, 2, 3]]).`

// A queueSize is what some queues hold: messages, and bytes.
type queueSize struct{ messages, bodies, disk float64 }

func sizeOfQueues(node *lab.Node, vhost, prefix string) (queueSize, error) {
	var size queueSize
	answer, err := node.Ctl("eval", fmt.Sprintf(sizeQuery, vhost, prefix))
	if err != nil {
		return size, err
	}
	_, err = fmt.Sscanf(answer, "{%f,%f,%f}", &size.messages, &size.bodies, &size.disk)
	if err != nil {
		return size, fmt.Errorf("read the size of %s* from %q: %w", prefix, answer, err)
	}
	return size, nil
}

// overflowFigures measures CIMISS's overflow, which holds all of the waiting reports that its queue does not.
func overflowFigures(r *Rig, waiting int) ([]Figure, error) {
	const prefix = "Q.OBS.OVERFLOW.CIMISS"
	size, err := sizeOfQueues(r.brokers.National.Nodes[0], r.National.Vhost(), prefix)
	if err != nil {
		return nil, err
	}
	direct, err := r.National.Queue(lab.CIMISSQueue)
	if err != nil {
		return nil, err
	}
	reports := float64(waiting - direct.Messages)
	if size.messages == 0 || reports <= 0 {
		return nil, fmt.Errorf("%s* is empty, and %s holds %d reports", prefix, lab.CIMISSQueue, direct.Messages)
	}
	return []Figure{
		{"stopped queue, reports", float64(direct.Messages)},
		{"overflow reports/bundle", reports / size.messages},
		{"overflow bytes/report", size.bodies / reports},
		{"overflow disk bytes/report", size.disk / reports},
	}, nil
}
