package stationlist

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/width"

	"github.com/metrelay/metrelay/internal/program/when"
)

const (
	colID        = "station"
	colName      = "name"
	colCentre    = "centre"
	colProvince  = "province"
	colLat       = "lat"
	colLon       = "lon"
	colElevation = "elevation"
	colData      = "data"
	colTopic     = "topic"
	colFrom      = "from"
	colTo        = "to"
	colExcused   = "excused"
	colExcuseOn  = "excusedfrom"
	colExcuseOff = "excusedto"
	colVia       = "via"
	colWIGOS     = "wigos"
	colUnused    = ""

	maxTitleRows = 50
)

// spellings has a line for each column: its name, then the other headings that mean it.
const spellings = `
station stationid stationidc stationno stationnumber stationcode iiiii wmo wmoid 区站号 站号 台站号 站点编号 台站编号 站点号 站点代码
wigos wigosid wigosidentifier wigosstationid wigosstationidentifier wsi wigos站号 wigos标识 wigos标识符
name stationname 站名 台站名 台站名称 站点名称 名称
centre center cccc 中心 省中心 编报中心 中心代码
province 省 省份 省名 所属省份
lat latitude 纬度 北纬
lon long lng longitude 经度 东经
elevation altitude alt height 海拔 海拔高度 拔海高度 观测场海拔高度 观测场拔海高度
data code codes datacode datacodes owes 资料 应报资料 资料编码 资料代码 四级编码 数据编码
topic 主题
wake 是否告警
from start since startdate validfrom 开始 开始日期 开始时间 起始日期 启用日期 启用时间
to end until enddate validto 结束 结束日期 结束时间 截止日期 停用日期 撤站日期 撤站时间 撤销日期 撤销时间 关闭日期 dateclosed closingdate
excused excusedperiod excusedperiods 免考 免考核 免考时段 免考核时段 停测时段
excusedfrom 免考开始 免考核开始 停测开始
excusedto excuseduntil 免考结束 免考核结束 停测结束
via sender 汇集中心 汇集方 打包方`

// otherStationHeadings mean the station only where no heading is clearer. The last, "id", is as often a row number.
const otherStationHeadings = "traditionalstationidentifier indexnbr id"

var (
	headingNoise = regexp.MustCompile(`[(\[].*|[\s_.*:#-]`)
	beijingTime  = regexp.MustCompile(`(?i)北京|bjt|beijing`)
)

type column struct {
	// name is a col constant, or else the heading.
	name    string
	heading string
	// word is the heading in lower case, without its unit and punctuation.
	word       string
	zone       *time.Location
	dotMinutes bool
	note       string
}

func newColumn(heading string) column {
	heading = strings.Join(strings.Fields(heading), " ")
	c := column{name: heading, heading: heading, zone: time.UTC}
	if beijingTime.MatchString(heading) {
		c.zone = when.Beijing()
	}
	c.word = headingNoise.ReplaceAllString(strings.ToLower(width.Fold.String(heading)), "")
	for line := range strings.Lines(spellings) {
		if words := strings.Fields(line); slices.Contains(words, c.word) {
			c.name = words[0]
		}
	}
	return c
}

// identifies reports whether the column might give the station.
func (c column) identifies() bool {
	return c.name == colID || c.name == colWIGOS || slices.Contains(strings.Fields(otherStationHeadings), c.word)
}

// meaning is the column's name in the manual.
func (c column) meaning() string {
	switch {
	case c.name == colUnused:
		return "none"
	case strings.Contains(spellings, "\n"+c.name+" ") && !strings.Contains(c.name, " "):
		return c.name
	}
	return "other"
}

func newColumns(row []string) []column {
	columns := make([]column, len(row))
	for i, heading := range row {
		columns[i] = newColumn(heading)
	}
	return columns
}

func find(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return c.name == name })
}

func isHeading(row []string) bool { return slices.ContainsFunc(newColumns(row), column.identifies) }

// knownColumns counts the headings that have a meaning.
func knownColumns(row []string) int {
	unknown := func(c column) bool { return !c.identifies() && c.meaning() == "other" || c.name == colUnused }
	return len(slices.DeleteFunc(newColumns(row), unknown))
}

// centres has a line for each provincial centre: its code, and its province in Chinese and English.
const centres = `BEPK 北京 beijing
BETJ 天津 tianjin
BESZ 河北 hebei
BETY 山西 shanxi
BEHT 内蒙古 inner
BCSY 辽宁 liaoning
BECC 吉林 jilin
BEHB 黑龙江 heilongjiang
BCSH 上海 shanghai
BENJ 江苏 jiangsu
BEHZ 浙江 zhejiang
BEHF 安徽 anhui
BEFZ 福建 fujian
BENC 江西 jiangxi
BEJN 山东 shandong
BEZZ 河南 henan
BCWH 湖北 hubei
BECS 湖南 hunan
BCGZ 广东 guangdong
BENN 广西 guangxi
BEHK 海南 hainan
BECQ 重庆 chongqing
BCCD 四川 sichuan
BEGY 贵州 guizhou
BEKM 云南 yunnan
BELS 西藏 tibet
BEXA 陕西 shaanxi
BCLZ 甘肃 gansu
BEXN 青海 qinghai
BEYC 宁夏 ningxia
BCUQ 新疆 xinjiang`

// centreOf returns the code of a province's centre, or "".
func centreOf(province string) string {
	province = strings.ToLower(strings.Join(strings.Fields(width.Fold.String(province)), ""))
	for line := range strings.SplitSeq(centres, "\n") {
		chinese, english, _ := strings.Cut(line[5:], " ")
		if strings.HasPrefix(province, chinese) || strings.HasPrefix(province, english) {
			return line[:4]
		}
	}
	return ""
}
