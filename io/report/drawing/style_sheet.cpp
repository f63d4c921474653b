#include "io/report/drawing/style_sheet.hpp"

namespace hpctrain::report {

// The hues are Okabe and Ito's, which stay apart for colour-blind readers. A class that names a series sets --c.
Markup style_sheet() {
  return html(R"(<style>
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2129; --soft: #5b6673; --edge: #dde1e6;
  --grid: #eceef1; --grey: #98a2ae; --blue: #0072b2; --sky: #56b4e9; --orange: #e69f00; --red: #d55e00;
  --green: #009e73; --purple: #cc79a7; }
@media (prefers-color-scheme: dark) { :root { --page: #12161b; --card: #1a2027; --ink: #e4e8ed; --soft: #9ba6b3;
  --edge: #313a45; --grid: #262e37; --grey: #707c8a; --blue: #4aa8e0; --sky: #a5d8f5; --red: #f07d2e;
  --green: #22b88e; } }
* { box-sizing: border-box; print-color-adjust: exact; }
body { max-width: 1160px; margin: 0 auto; padding: 24px clamp(10px, 3vw, 28px); background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums;
  -webkit-text-size-adjust: 100%; }
h1, .remark, figcaption, dd.note, .prose { overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 26px; line-height: 1.25; }
h2 { margin: 26px 0 10px; font-size: 17px; }
a { color: var(--blue); }
footer { margin-top: 28px; }
.kind { margin: 0; color: var(--soft); }
.name { display: flex; flex-wrap: wrap; gap: 4px 14px; align-items: center; }
.remark { margin: 8px 0 0; white-space: pre-wrap; }
.note, small { color: var(--soft); font-size: 12px; font-weight: 400; }
p.note { margin: 6px 0 0; }
.state { padding: 1px 10px; border: 1.5px solid var(--c); border-radius: 1em; font-size: 12px; white-space: nowrap; }
.name .state { font-size: 14px; font-weight: 600; }

dl > div { flex: 1 1 136px; }
dl { display: flex; flex-wrap: wrap; gap: 12px; margin: 16px 0 0; }
dl > div, figure, .frame, details { border: 1px solid var(--edge); border-radius: 8px; background: var(--card); }
dl > div, figure, details { margin: 0; padding: 10px 14px; break-inside: avoid; }
dt { color: var(--soft); font-size: 12px; }
dd { margin: 0; font-size: 21px; font-weight: 600; }
summary { cursor: pointer; }
pre { margin: 10px 0 0; overflow-x: auto; font-size: 12px; }
section > * + :is(figure, .frame, .figures):not(h2 + *) { margin-top: 12px; }

.frame { max-height: 500px; overflow: auto; }
table { width: 100%; border-collapse: collapse; font-size: 13px; }
th, td { padding: 5px 12px; text-align: left; white-space: nowrap; }
th { color: var(--soft); font-size: 12px; font-weight: 600; }
.frame th { position: sticky; top: 0; background: var(--card); }
.frame td { border-top: 1px solid var(--grid); }
.n { text-align: right; }
td.prose { min-width: 16em; white-space: pre-wrap; }
.meter { display: inline-block; width: 56px; height: 8px; margin-right: 8px; background: var(--edge); }
.meter i { display: block; height: 100%; background: var(--blue); }

.training, .finished, .compute, .right { --c: var(--blue); }
.validation, .best, .bad, .wrong { --c: var(--red); }
.baseline, .pruned, .quiet, .rule, .saving { --c: var(--grey); }
.pending { --c: var(--sky); }
.open, .data { --c: var(--orange); }
.good, .communication { --c: var(--green); }
.failed { --c: var(--ink); }
.validating { --c: var(--purple); }

.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); gap: 12px; }
.slices { display: grid; grid-auto-flow: column; grid-auto-columns: minmax(0, 280px); gap: 12px; margin-top: 8px; font-size: 11px; }
.slices svg { display: block; width: 100%; max-height: 420px; overflow: hidden; shape-rendering: crispEdges; }
.figures > figure { min-width: 0; display: flex; flex-direction: column; }
figcaption, .legend { display: flex; flex-wrap: wrap; gap: 0 12px; align-items: baseline; }
figcaption { justify-content: space-between; }
.legend { color: var(--soft); font-size: 12px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px;
  background: var(--c); }
.legend .rule { width: 0; border-left: 2px dotted var(--soft); border-radius: 0; background: none; }
.legend .failed { border: 1.5px solid var(--c); border-radius: 50%; background: none; }
.plot { margin-top: auto; padding: 24px 10px 38px 0; font-size: 11px; }
svg { overflow: visible; }
.plot > svg { display: block; width: 100%; height: 200px; }
text { fill: var(--soft); }
text.x { text-anchor: middle; }
text.y { text-anchor: end; }
.callout { fill: var(--ink); font-weight: 600; paint-order: stroke; stroke: var(--card); stroke-width: 4; }
.grid { stroke: var(--grid); }
.axis { stroke: var(--grey); }
line.rule { stroke: var(--soft); stroke-width: 1.5; stroke-dasharray: 2 4; }
path { fill: none; stroke: var(--c); stroke-width: 1.75; stroke-linecap: round; stroke-linejoin: round;
  vector-effect: non-scaling-stroke; }
path.noisy { stroke-width: 1; opacity: .35; }
path.baseline { stroke-dasharray: 5 5; }
path.pruned { stroke-width: 1.25; }
path.best, #trial-curves path:hover { stroke-width: 3; }
path.cloud { stroke-width: 4; opacity: .5; }
circle { fill: var(--c); }
circle.failed { fill: transparent; stroke: var(--c); stroke-width: 1.5; }
circle.hidden { opacity: 0; stroke: transparent; stroke-width: 10; }
circle:hover { opacity: 1; }
circle.ring { fill: none; stroke: var(--ink); stroke-width: 1.5; }

.bars { display: grid; grid-template-columns: fit-content(40%) 1fr auto; gap: 3px 10px; align-items: center;
  margin-top: 10px; font-size: 12px; }
.bars > span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.bars svg { width: 100%; height: 18px; }
.bars p { grid-column: 1 / -1; }
rect { fill: var(--c); }

.scroll { overflow-x: auto; }
.matrix { margin-top: 6px; font-size: 12px; }
.matrix :is(th, td) { padding: 4px; text-align: center; }
.matrix td { position: relative; z-index: 0; }
.matrix :is(.right, .wrong)::before { position: absolute; z-index: -1; inset: 1px; background: var(--c);
  opacity: var(--shade); content: ""; }
.matrix .recall { padding-left: 14px; width: 1%; text-align: left; }
.map > svg { height: auto; aspect-ratio: 1; }
.map path { stroke-width: 1; stroke-linecap: butt; vector-effect: none; shape-rendering: crispEdges; }
.figures > .frame { max-height: 580px; }
</style>)");
}

}  // namespace hpctrain::report
