"""Stage jumps from molecules.

Many things make blinks lose their partners. It is a jump only if the molecules turn up again, all at one offset, and
get there at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.smlm.preparation.blinks import Blinks
from engine.smlm.preparation.chains import GrowingGrid
from engine.smlm.preparation.jumps import LONGEST_JUMP_NM, SHORTEST_JUMP_NM, Jump, dated_jump, jump_shifts, spanning
from engine.smlm.preparation.offsets import PEAK_FOOT, excess_over_chance, offset_counts, peak_centre
from engine.smlm.preparation.partner_loss import FEWEST_BLINKS, PAIR_REACH_NM, SAME_PLACE_NM, Loss, PartnerScan

SHORTEST_SURE_NM = 100.0
# Where a sure sight of a jump takes more than this share of the blinks, few molecules repeat. The search is then
# run again on the picture shrunk so many times, in which larger structures stand in for them.
_FAINT_SHARE, _COARSE = 0.2, 3.0
# A loss of so many standard deviations is always examined, and reported if no shift mends it.
_CLEAR_LOSS = 5.5
_SHARED_CHANNELS = 0.3  # the overlap of the two sides' shares of each channel, below which channels take turns
_SHORTEST_WINDOW = 32  # blinks on either side, in which a peak can be clear
_MOST_FALSE_ALARMS = 3  # after which fainter losses are not worth the time
_MOST_LOSSES = 100
_LOCAL_NM, _NEAR_NM = 300.0, 1200.0  # a search that reaches less far sees fainter peaks
_BIN_NM, _FAR_BIN_NM = 20.0, 50.0
_MOST_PAIRS = 4_000_000  # in one map, or ten for each blink of a large field
_CLEAR_PEAK = 3.5  # standard deviations of chance, in each half of the field
_CLEAR_LEAD = 1.3  # over the next peak, as periodic structures have many
_DATING_BLINKS = 20_000  # on either side
_DATING_MARGIN = 1.2  # blinks' worth of partners that a frame may lose and still be the jump's


@dataclass(frozen=True)
class JumpSearch:
    """Jumps, and where the molecules cannot tell.

    Attributes
    ----------
    breaks, switches
        Frames that no molecule is seen to outlast, and those at which channels take turns.
    shortest_nm
        The shortest jump that would have shown; None if none would.
    false_alarms
        Losses of partners that were no jump. Slow drift raises them, and they can hide a jump.
    clear_loss
        Whether one of those stood well clear of chance.
    """

    jumps: tuple[Jump, ...] = ()
    breaks: tuple[int, ...] = ()
    switches: tuple[int, ...] = ()
    shortest_nm: float | None = None
    false_alarms: int = 0
    clear_loss: bool = False


@dataclass(frozen=True)
class _Match:
    """The peak at no offset, and the offset of the highest elsewhere, if that one is clear."""

    unmoved: float
    shift_nm: np.ndarray | None = None


def without_jumps(blinks: Blinks, jumps: Sequence[Jump]) -> Blinks:
    return replace(blinks, xy=blinks.xy - jump_shifts(jumps, blinks.frames)) if jumps else blinks


def find_molecule_jumps(blinks: Blinks, known: Sequence[Jump] = (), *, again: bool = False) -> JumpSearch:
    """Search blinks in frame order. A `known` jump stands unless the molecules undo it.

    When searching `again`, only clear losses are examined.
    """
    if len(blinks) < 2 * FEWEST_BLINKS:
        return JumpSearch(tuple(known))
    fine, ample_window = _search(blinks, known, 1.0, again=again)
    if ample_window <= _FAINT_SHARE * len(blinks) and fine.shortest_nm:
        return fine
    coarse, _ = _search(blinks, fine.jumps, _COARSE)
    if coarse.jumps != fine.jumps:
        fine, _ = _search(blinks, coarse.jumps, 1.0)
    breaks, shortest_nm = fine.breaks or coarse.breaks, fine.shortest_nm or coarse.shortest_nm
    return replace(fine, breaks=breaks, shortest_nm=shortest_nm, clear_loss=fine.clear_loss or coarse.clear_loss)


def _search(blinks: Blinks, known: Sequence[Jump], scale: float, *, again: bool = False) -> tuple[JumpSearch, float]:
    """Examine one loss after another, the clearest first, in the picture shrunk by `scale`.

    The scan's `ample_window` is returned too.
    """
    jumps, breaks, switches, false_alarms = list(known), set(), set(), 0
    examined: list[tuple[int, float]] = []
    bounds, scan, clear_loss = [0, len(blinks)], None, False
    for _ in range(_MOST_LOSSES):
        if scan is None:
            steady = replace(blinks, xy=without_jumps(blinks, jumps).xy / scale)
            scan = PartnerScan(steady)
        loss, ample_window = scan.worst_loss(examined), scan.ample_window
        if loss is None or ((again or false_alarms >= _MOST_FALSE_ALARMS) and loss.deviations < _CLEAR_LOSS):
            break
        if (switch := _switch(steady, loss)) is not None and switch not in bounds:
            switches.add(round(steady.frames[switch]))
            examined.append((switch, np.inf))
            bounds.append(switch)
            continue
        if any(abs(loss.index - switch) < _SHORTEST_WINDOW for switch in bounds[2:]):  # too near one to be told from it
            examined.append((loss.index, np.inf))
            continue
        start, stop = max(b for b in bounds if b <= loss.index), min(b for b in bounds if b > loss.index)
        jump, unmoved = _examine(steady.take(slice(start, stop)), loss.index - start, loss.window, scale)
        if jump:
            jumps, scan = _with_jump(jumps, jump.plus(np.multiply(jump.shift_nm, scale - 1))), None
            continue
        broken = not unmoved and loss.deviations >= _CLEAR_LOSS
        breaks |= {round(steady.frames[loss.index])} if broken else set()
        examined.append((loss.index, np.inf if broken else 4 * loss.window))
        false_alarms, clear_loss = false_alarms + 1, clear_loss or loss.deviations >= _CLEAR_LOSS
    # A jump would show if the picture is recognised where there is none.
    seen = all(_recognised(steady, int(share * len(steady))) for share in (0.3, 0.7))
    shortest_nm = SHORTEST_SURE_NM * scale if seen else None
    return JumpSearch(
        tuple(jumps), tuple(sorted(breaks)), tuple(sorted(switches)), shortest_nm, false_alarms, clear_loss
    ), ample_window


def with_jump_within(blinks: Blinks, search: JumpSearch, frames: tuple[float, float]) -> JumpSearch:
    """Examine these frames too. A jump back to where the stage has been before parts no blink from its partners."""
    steady, middle = without_jumps(blinks, search.jumps), sum(frames) / 2
    turns = np.r_[-np.inf, search.switches, np.inf]
    turn = np.searchsorted(turns, middle)
    steady = steady.take(slice(*np.searchsorted(steady.frames, turns[turn - 1 : turn + 1])))
    first, index, last = np.searchsorted(steady.frames, [frames[0], middle, frames[1]]).tolist()
    if not _SHORTEST_WINDOW <= index <= len(steady) - _SHORTEST_WINDOW:
        return search
    jump, _ = _examine(steady, index, last - first, 1.0)
    return replace(search, jumps=tuple(_with_jump(list(search.jumps), jump))) if jump else search


def _recognised(blinks: Blinks, index: int) -> bool:
    windows = (256 * 4**power for power in range(6) if 64 * 4**power < max(len(blinks), 65))
    return any(_match(blinks, index, window).unmoved >= _CLEAR_PEAK for window in windows)


def _with_jump(jumps: list[Jump], new: Jump) -> list[Jump]:
    """One that may be at the frame of another corrects it, and may cancel it."""
    same = next((old for old in jumps if old.earliest <= new.latest and new.earliest <= old.latest), None)
    merged = [*(old for old in jumps if old is not same), same.plus(new.shift_nm) if same else new]
    return sorted((jump for jump in merged if jump.length_nm >= SHORTEST_JUMP_NM), key=lambda jump: jump.frame)


def _switch(blinks: Blinks, loss: Loss) -> int | None:
    """The blink at which one channel takes over from another, if that is what the loss is."""
    start = max(0, loss.index - loss.window)
    channels = blinks.channels[start : loss.index + loss.window]
    sides = np.split(channels, [loss.index - start])
    left, right = (np.bincount(side, minlength=channels.max() + 1) / max(len(side), 1) for side in sides)
    if np.minimum(left, right).sum() > _SHARED_CHANNELS:
        return None
    return start + min(int(np.argmax(np.cumsum(np.sign(left - right)[channels]))) + 1, len(channels) - 1)


def _examine(blinks: Blinks, index: int, seen_in: int, scale: float) -> tuple[Jump | None, bool]:
    """The jump near a blink, or else whether the molecules clearly stayed. Short windows come first: drift blurs."""
    window, unmoved = max(seen_in // 4, 2 * _SHORTEST_WINDOW), False
    while True:
        for reach_nm, bin_nm in ((_NEAR_NM, _BIN_NM), (LONGEST_JUMP_NM / scale, _FAR_BIN_NM)):
            match = _match(blinks, index, window, reach_nm, bin_nm)
            if match.shift_nm is not None:
                jump = _date(blinks, index, window, match.shift_nm, window)
                if _confirmed(blinks, jump, window):
                    finer = _date(blinks, index, window, match.shift_nm, max(window, _DATING_BLINKS))
                    return finer if finer.frame == jump.frame or _confirmed(blinks, finer, window) else jump, False
                unmoved |= jump.length_nm < _LOCAL_NM  # they only drifted
            if match.unmoved >= _CLEAR_PEAK:
                unmoved = True
                break
        if unmoved and window >= seen_in:
            return None, True
        if window >= max(index, len(blinks) - index):
            return None, unmoved
        window *= 4


def _match(blinks: Blinks, index: int, window: int, reach_nm: float = _LOCAL_NM, bin_nm: float = _BIN_NM) -> _Match:
    """Compare the `window` blinks before one with those from it on."""
    before, after = blinks.take(slice(max(0, index - window), index)), blinks.take(slice(index, index + window))
    if min(len(before), len(after)) < FEWEST_BLINKS:
        return _Match(0.0)
    counts = offset_counts(before, after, reach_nm, bin_nm, max(_MOST_PAIRS, 10 * len(blinks)))
    least = -np.inf if reach_nm <= _LOCAL_NM else PEAK_FOOT * _CLEAR_PEAK  # wider maps are asked only for clear peaks
    excess = excess_over_chance(counts[0], least)
    if excess.max() >= _CLEAR_PEAK or reach_nm <= _LOCAL_NM:
        excess = np.minimum(excess, excess_over_chance(counts[1], least))
    middle = len(excess) // 2
    near = slice(middle - 1, middle + 2) if bin_nm < SAME_PLACE_NM else slice(middle, middle + 1)
    unmoved = float(excess[near, near].max())
    if excess.max() < _CLEAR_PEAK:
        return _Match(unmoved)
    peaks = _local_maxima(excess, _CLEAR_PEAK / _CLEAR_LEAD)
    peaks = peaks[np.hypot(*(peaks - middle).T) * bin_nm >= SHORTEST_JUMP_NM]
    heights = excess[*peaks.T]
    if heights.max(initial=0) < _CLEAR_PEAK:
        return _Match(unmoved)
    best = peaks[heights.argmax()]
    if heights.max() < _CLEAR_LEAD * heights[np.hypot(*(peaks - best).T) > 5].max(initial=0):
        return _Match(unmoved)
    return _Match(unmoved, peak_centre(excess, best) * bin_nm)


def _local_maxima(excess: np.ndarray, least: float) -> np.ndarray:
    """The bins (peak, 2) over `least` that none exceeds within two bins."""
    peaks = np.column_stack(np.divmod(np.flatnonzero(excess > least), len(excess)))
    rows, columns = (peaks.T[:, :, None] + np.arange(-2, 3)).clip(0, len(excess) - 1)
    return np.asarray(peaks[excess[*peaks.T] == excess[rows[:, :, None], columns[:, None]].max(axis=(1, 2))])


def _confirmed(blinks: Blinks, jump: Jump, window: int) -> bool:
    """Whether the molecules of every channel change places at this frame, and not gradually."""
    index = int(np.searchsorted(blinks.frames, jump.frame - 0.5))
    start = max(0, index - 2 * window)
    blinks, index = blinks.take(slice(start, index + 2 * window)), index - start
    if jump.length_nm < SHORTEST_JUMP_NM:
        return False
    # Drift makes an offset that shrinks with the window, so the shortest window that sees anything decides.
    for short in (max(_SHORTEST_WINDOW, window >> power) for power in range(4, -1, -1)):
        stayed, moved = _stayed_and_moved(blinks, index, short, jump)
        if max(stayed, moved) >= _CLEAR_PEAK:
            break
    if moved < max(_CLEAR_PEAK, _CLEAR_LEAD * stayed):
        return False
    # Drift also makes the same offset just before and after, where a jump makes none.
    for beside in (max(index - short, index // 2), min(index + short, (index + len(blinks)) // 2)):
        stayed, moved_too = _stayed_and_moved(blinks, beside, abs(beside - index), jump)
        if moved_too > max(stayed, moved / 2):
            return False
    channels = np.unique(blinks.channels)
    for one in (blinks.take(blinks.channels == channel) for channel in channels if len(channels) > 1):
        stayed, moved = _stayed_and_moved(one, int(np.searchsorted(one.frames, jump.frame - 0.5)), short, jump)
        if stayed >= moved + _CLEAR_PEAK:
            return False
    return True


def refuted(blinks: Blinks, jump: Jump, others: Sequence[Jump]) -> bool:
    """Whether the blinks as recorded stay in place at a jump, in the shortest window that sees anything."""
    blinks = without_jumps(blinks, [other for other in others if other != jump])
    index = int(np.searchsorted(blinks.frames, jump.frame - 0.5))
    for power in range(10):
        stayed, moved = _stayed_and_moved(blinks, index, _SHORTEST_WINDOW << power, jump)
        if max(stayed, moved) >= _CLEAR_PEAK:
            break
    return stayed >= max(moved, _CLEAR_PEAK)


def _stayed_and_moved(blinks: Blinks, index: int, window: int, jump: Jump) -> tuple[float, float]:
    """How clearly the blinks from `index` on match those before as they are, and with the jump's shift taken out."""
    start = max(0, index - window)
    blinks, index = blinks.take(slice(start, index + window)), index - start
    shifted = replace(blinks, xy=blinks.xy - np.outer(np.arange(len(blinks)) >= index, jump.shift_nm))
    return _match(blinks, index, window).unmoved, _match(shifted, index, window).unmoved


def _date(blinks: Blinks, index: int, window: int, shift_nm: np.ndarray, around: int) -> Jump:
    """The frame spanned by the most pairs that match once shifted, and the fewest that match as they are.

    It is sought within `window` blinks of `index`, from the pairs within `around` blinks.
    """
    ends = blinks.frames[[max(0, index - window), min(index + window, len(blinks) - 1)]]
    frames = np.arange(int(ends[0]) + 1, int(ends[1]) + 2)
    nearby = np.arange(max(0, index - around), min(index + around, len(blinks)))
    # A random order makes the pairs that a crowded cell keeps a fair sample in time.
    blinks = blinks.take(np.random.default_rng(0).permutation(nearby))
    count, xy = len(blinks), np.vstack([blinks.xy, blinks.xy - shift_nm])
    first, last = blinks.frames - blinks.spans / 2, blinks.frames + blinks.spans / 2
    grid = GrowingGrid(xy, np.tile(blinks.channels, 2), PAIR_REACH_NM)
    grid.add(0, count)
    per_cell = int(np.clip(400_000 // count, 2, 24))
    pairs = grid.pairs(0, 2 * count, PAIR_REACH_NM, per_cell=per_cell, most=18 * per_cell * count)
    pairs = pairs[last[pairs[:, 1]] < first[pairs[:, 0] % count]]
    later, earlier, signs = pairs[:, 0] % count, pairs[:, 1], np.where(pairs[:, 0] < count, -1, 1)
    weights = np.exp(-((xy[pairs[:, 0]] - xy[earlier]) ** 2).sum(axis=1) / (2 * SAME_PLACE_NM**2))
    totals = np.maximum(np.bincount(later, weights, count) + np.bincount(earlier, weights, count), 1)
    weights *= signs / np.sqrt(totals[later] * totals[earlier])
    first, last = np.round(first), np.round(last)
    # A blink that lasts across a frame is such a pair in itself.
    scores = spanning(last[earlier], first[later], frames, weights) - spanning(first, last, frames)
    return dated_jump(shift_nm, frames, scores, _DATING_MARGIN)
