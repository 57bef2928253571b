"""Every number that decides what `auto` asserts, each with its reason. SD is standard deviation."""

# A floor is the narrowest that a direction may count, as a share of the variance of the molecule's ordinary motion.
# Narrow directions sharpen true gaps, but a curved motion also has some in which it looks like a step.
SEARCH_FLOOR = 0.05  # keeps the search for groups out of the directions where only a state's tails lie
FINAL_FLOOR = 0.005  # once the states are known, nearly every direction may help to assign a frame
GAP_FLOOR = 0.02  # an empty gap counts in narrow directions too, since no step is that sharp
PATH_FLOOR = 0.4  # all else is judged nearly as the images differ, where a step gains nothing

FEWEST_IN_STATE = 5  # frames; fewer have no shape to test

# Two groups with a valley between them. Depths are shares of the lower peak's density.
VALLEY_DEPTH = 0.2  # along the path, or 1.6 kT; an even swing dips to half where its image changes quickly
GAP_DEPTH = 0.03  # along the best straight line, on which a swing dips to a tenth
PROVEN_DEPTH = 3.0  # times those depths is what the evidence must rule out, since few frames cannot prove a depth
VALLEY_GAIN = 0.1  # as below; two peaks that are less concentrated than this overlap too much for such a valley
VALLEY_EVIDENCE = 6.0  # log likelihood ratio; one in about 4,000 for each place that is tried

# Two groups that overlap. Their gain, in nats a frame, is 0 for the parts of an evenly filled path.
THIN_BRIDGE = 0.02  # of the lower peak; what a few frames in transit give
FULL_BRIDGE = 0.5  # of the lower peak; what a swing gives where it is sparsest
BRIDGE_WEIGHT = 2.0  # of the bridge's evidence in the gain; where simulated swings and states were parted best
OVERLAP_GAIN = 0.0  # a state is more concentrated than an even path
OFFERED_GAIN = -0.04  # nearly as concentrated: about two standard errors short, for 2,000 frames
WIDEST_OVERLAP = 1.3  # a group's SD along the path over the widest across it; beyond this, noise is not the cause
SMALLEST_SHOULDER = 0.04  # of both groups' frames; a smaller bump beside a state is as often its tail
FEWEST_IN_OVERLAP = 50  # independent frames; fewer cannot show a peak's shape
OVERLAP_ENDS = 7.5  # SD; twice what the parts of a path reach, so compact groups this far apart need no more proof

# Time.
ORDER_EVIDENCE = 5.0  # standard errors by which successive frames must resemble each other to count as a sequence
JUMP = 0.9  # of the gap, crossed in one frame; a switch of state crosses all of it, and a swing two thirds or less
FEWEST_JUMPS = 10  # their median is then known to about a tenth of the gap
FEWEST_SWITCHES = 5  # exits from a state; with fewer, the interval of its dwell time spans a factor of ten
INTERVAL = 0.95  # the coverage of the intervals of rates and dwell times
SMALLEST_MOTION = 0.2  # of the widest motion's variance; a slower mode that is smaller is taken for drift

# How sure a frame is.
MOST_IN_TRANSIT = 0.15  # of two states' frames; more would be a motion, not a pair of states
FREAK_DEVIATIONS = 5.0  # SD of the log distance from the state's centre; one ordinary frame in millions is so far

# How sure a state is.
RECURS_JACCARD = 0.7  # two sortings found the same state if it shares this much of its frames with one in the other
FOLLOWS_SHARE = 0.75  # of the variance of belonging to a state; what explains this much leaves little to conformation
ROTATES_DEG = 8.0  # SD within a state; what filling one sector of 30° gives, and well over a pose's error
WANDERS_PIXELS = 0.5  # SD within a state; a shift is found more finely than this

# Orientation.
SMALLEST_ROTATION_DEG = 20  # a copy that lies nearer than this would have been found by refining its pose
SAME_STATE = 3.0  # SD between two means; under the 3.5 of a path's halves, so no test could tell them apart
RIVAL_MISFIT = 4.0  # times a state's misfit to a larger one; another orientation that fits this well is tested too
