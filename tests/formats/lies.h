/* What a lying library is told to do, in a field that means nothing to it. */
#pragma once

#include <stdio.h>
// It needs FILE.
#include <jpeglib.h>

enum lie {
  no_lie,
  widens_image,
  widens_output,
  doubles_scale,
  adds_channel,
  crops_nothing,
  widens_input,
  adds_row,
  spreads_rows,
  crashes_at_start
};
