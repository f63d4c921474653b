#pragma once

#include "io/report/drawing/markup.hpp"

namespace hpctrain::report {

/// The <style> element.
Markup style_sheet();

}  // namespace hpctrain::report
