// The API's answers, as far as the page reads them. Each follows the json tags of the Go type named above it.
declare namespace Api {
  /** Answers maps a path under api/v1/ to its answer. */
  interface Answers {
    agents: Agents;
    choices: Choices;
    condition: Condition;
    counts: Table;
    files: Files;
    grid: Grid;
    map: StationMap;
    missing: Missing;
    published: Survey;
    quarantine: Quarantine;
    "quarantine/retry": Record<string, never>;
    queues: Queues;
    rates: Table<RatesBy>;
    server: About;
    station: Station;
    status: Status;
    subscriptions: Subscription[];
    trace: Trace;
    traffic: Traffic;
  }

  /** A Time is in RFC 3339. */
  type Time = string;
  /** A Duration is spelt as in the settings, such as "10m". */
  type Duration = string;
  type Cause = "uplink" | "centre" | "quarantined" | "backlog" | "agent-problem" | "silent" | "no-file" | "unknown";
  type Trouble = "silent" | "unknown" | "twin" | "problem" | "held" | "clock" | "backlog";
  type Role = "intake" | "uplink" | "parked" | "processor" | "subscriber" | "quarantine" | "own" | "other";
  type RatesBy = "station" | "centre" | "code" | "day" | "month";

  /** answer.Failure */
  interface Failure {
    error: string;
  }

  /** monitor.Condition */
  interface Condition {
    outage?: string;
    since?: Time;
    following: boolean;
  }

  /** web.About */
  interface About {
    tier: "province" | "national";
    centre: string;
    topics: string[];
    pages: { name: string; english: string; chinese: string }[];
    may_act: boolean;
  }

  /** api.Status */
  interface Status {
    alarms: Alarm[];
    topics: TopicStatus[];
  }

  /** alarm.Alarm */
  interface Alarm {
    kind: string;
    subject: string;
    text: string;
    since: Time;
  }

  /** api.TopicStatus */
  interface TopicStatus {
    topic: string;
    active: boolean;
    outage?: string;
    queues_known: boolean;
    uplinked: boolean;
    ledger: { since: Time; following: boolean; rebuilding: boolean };
    stations: number;
    not_measurable: number;
    unlisted: number;
    groups: Row[];
    missing: Missing;
    now: Flow;
    hour: Flow;
    agents: Fleet;
    waiting: Record<"stations" | Exclude<Role, "own" | "other">, number>;
  }

  /** api.Row */
  interface Row {
    key: string;
    name?: string;
    centre?: string;
    expected: number;
    arrived: number;
    on_time: number;
    late: number;
    missing: number;
    pending: number;
    corrected: number;
    repeated: number;
    local: number;
    local_on_time: number;
    arrival_rate: number | null;
    on_time_rate: number | null;
  }

  /** api.Coverage */
  interface Coverage {
    partial: boolean;
    since?: Time;
    until?: Time;
  }

  /** api.Table */
  interface Table<By = string> extends Coverage {
    by: By;
    rows: Row[];
    count: number;
    total: Row;
  }

  /** api.Gap */
  interface Gap {
    station: string;
    code: string;
    time: Time;
    centre: string;
    name?: string;
    cause: Cause;
  }

  /** api.Missing */
  interface Missing extends Coverage {
    count: number;
    causes: Partial<Record<Cause, number>>;
    reports: Gap[];
    station_count: number;
    stations: (Gap & { missing: number })[];
  }

  /** api.Hop */
  interface Hop {
    hop: "station-province" | "province-national" | "station-national";
    measured: number;
    wrong_clock: number;
    within_1s: number;
    within_2s: number;
    within_10s: number;
    median: number;
    p99: number;
  }

  /** api.Flow */
  interface Flow {
    from: Time;
    seconds: number;
    delivered: number;
    repeated: number;
    uplinked: number;
    hops: Hop[];
  }

  /** monitor.Traffic */
  interface Traffic extends Flow {
    steps: Flow[];
  }

  /** monitor.Choices */
  interface Choices {
    codes: { code: string; title: string; title_zh: string }[];
    centres: string[];
  }

  /** monitor.Grid */
  interface Grid {
    hours: Time[];
    rows: GridRow[];
    count: number;
  }

  /** monitor.GridRow */
  interface GridRow extends Row {
    states: string;
  }

  /** monitor.Map */
  interface StationMap {
    stations: string[];
    lat: number[];
    lon: number[];
    states: string;
    unlocated: number;
  }

  /** monitor.Station */
  interface Station extends Row {
    listed?: Listed;
    measurable: boolean;
    agent?: Agent;
    observations: Observation[];
  }

  /** monitor.Observation */
  interface Observation {
    code: string;
    time: Time;
    state: string;
    local: boolean;
    corrected?: boolean;
    repeated?: number;
    cause?: Cause;
  }

  /** stationlist.Station */
  interface Listed {
    lat: number;
    lon: number;
    located: boolean;
    via?: string;
    duties: { code: string }[];
    excused?: { start?: Time; end?: Time }[];
  }

  /** api.Fleet */
  interface Fleet {
    count: number;
    troubles: Partial<Record<Trouble, number>>;
    versions: Record<string, number>;
  }

  /** monitor.Agents */
  interface Agents extends Fleet {
    agents: Agent[];
    catalog: string;
  }

  /** monitor.Agent */
  interface Agent {
    sender: string;
    version: string;
    catalog: string;
    waiting: number;
    held: number;
    free_bytes: number;
    problem?: string;
    large?: { file_name: string; size: number; sent: number };
    name?: string;
    heard: Time;
    clock_error: number;
    trouble?: Trouble;
  }

  /** web.Files */
  interface Files {
    files: Progress[];
    uplinked: boolean;
  }

  /** large.Progress */
  interface Progress {
    file_name: string;
    sender: string;
    size: number;
    pieces: number;
    arrived: number;
    uplinked: number;
    moved: Time;
    overdue: boolean;
  }

  /** monitor.Queues */
  interface Queues {
    time?: Time;
    queues: Queue[];
  }

  /** monitor.Queue */
  interface Queue {
    name: string;
    role: Role;
    type: string;
    waiting: number;
    consumers: number;
    in: number;
    out: number;
    readers?: string[];
    stalled_since?: Time;
  }

  /** envelope.Header */
  type Header = Partial<
    Record<
      | "Ver"
      | "Sender"
      | "TypeTag"
      | "TYPE"
      | "IIIII"
      | "CCCC"
      | "OTime"
      | "Receiver"
      | "FileName"
      | "BBB"
      | "SendTime"
      | "RelayTime"
      | "IngestTime"
      | "UUID"
      | "SHA256"
      | "Resend"
      | "Lane",
      string
    >
  >;

  /** monitor.Quarantine */
  interface Quarantine {
    count: number;
    items: Quarantined[];
  }

  /** quarantine.Item */
  interface Quarantined {
    id: string;
    time?: Time;
    reason: string;
    key: string;
    header: Header;
    size: number;
  }

  /** api.Trace */
  interface Trace {
    reports: Traced[];
    older: number;
    gone: number;
  }

  /** api.Traced */
  interface Traced {
    topic: string;
    header: Header;
    extra?: Record<string, string>;
    key: string;
    size: number;
    events: TraceEvent[];
  }

  /** api.Event */
  interface TraceEvent {
    kind: "delivered" | "uplinked" | "repeated" | "quarantined";
    time: Time;
    offset: number;
    reason?: string;
  }

  /** subscription.Status */
  interface Subscription {
    name: string;
    filter?: string;
    form: string;
    queue?: string;
    exchange?: string;
    max_age?: Duration;
    max_length?: number;
    urgent_first?: boolean;
    large?: boolean;
    deadline?: Duration;
    remote?: boolean;
    province?: boolean;
    waiting: number;
    consumers: number;
    queue_missing?: boolean;
    queue_down?: boolean;
    behind_since?: Time;
    skipped?: { count: number };
    wishes?: string[];
    passed_over?: { files: number };
    national?: { allowed: string };
    recent?: { reports: number; in_time: number };
  }

  /** subscription.Survey */
  interface Survey {
    until: Time;
    codes: Published[];
  }

  /** subscription.Published */
  interface Published {
    code: string;
    reports: number;
    bytes: number;
    per_minute: number;
    last: Time;
    centres: string[];
    senders: string[];
  }
}
