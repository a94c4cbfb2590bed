"""The table of `Tensor`'s methods. Each is a function whose first argument is the tensor."""

from rushlight._autograd.variable import Variable
from rushlight._tensor import (
    arithmetic,
    conversion,
    creation,
    dtypes,
    gradients,
    indexing,
    inplace,
    maths,
    ordering,
    products,
    reductions,
    sampling,
    shapes,
)
from rushlight._tensor.inplace import in_place


class Methods(Variable):
    # Arithmetic, comparison and logic
    add = arithmetic.add
    sub = arithmetic.sub
    mul = arithmetic.mul
    div = arithmetic.div
    true_divide = arithmetic.true_divide
    floor_divide = arithmetic.floor_divide
    remainder = arithmetic.remainder
    pow = arithmetic.pow
    addcmul = arithmetic.addcmul
    addcdiv = arithmetic.addcdiv
    lerp = arithmetic.lerp
    atan2 = arithmetic.atan2
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    heaviside = arithmetic.heaviside
    clamp = arithmetic.clamp
    clamp_min = arithmetic.clamp_min
    clamp_max = arithmetic.clamp_max
    clip = arithmetic.clip
    masked_fill = arithmetic.masked_fill
    eq = arithmetic.eq
    ne = arithmetic.ne
    lt = arithmetic.lt
    le = arithmetic.le
    gt = arithmetic.gt
    ge = arithmetic.ge
    logical_and = arithmetic.logical_and
    logical_or = arithmetic.logical_or
    logical_xor = arithmetic.logical_xor
    bitwise_and = arithmetic.bitwise_and
    bitwise_or = arithmetic.bitwise_or
    bitwise_xor = arithmetic.bitwise_xor
    isclose = arithmetic.isclose
    allclose = arithmetic.allclose
    equal = arithmetic.equal

    # Functions of one tensor
    neg = maths.neg
    abs = maths.abs
    square = maths.square
    sign = maths.sign
    sgn = maths.sgn
    floor = maths.floor
    ceil = maths.ceil
    trunc = maths.trunc
    round = maths.round
    reciprocal = maths.reciprocal
    sqrt = maths.sqrt
    rsqrt = maths.rsqrt
    exp = maths.exp
    expm1 = maths.expm1
    log = maths.log
    log2 = maths.log2
    log10 = maths.log10
    log1p = maths.log1p
    sin = maths.sin
    cos = maths.cos
    tan = maths.tan
    asin = maths.asin
    acos = maths.acos
    atan = maths.atan
    sinh = maths.sinh
    cosh = maths.cosh
    tanh = maths.tanh
    sigmoid = maths.sigmoid
    relu = maths.relu
    softmax = maths.softmax
    log_softmax = maths.log_softmax
    isnan = maths.isnan
    isinf = maths.isinf
    isfinite = maths.isfinite
    nan_to_num = maths.nan_to_num
    logical_not = maths.logical_not
    bitwise_not = maths.bitwise_not

    # Products
    matmul = products.matmul
    mm = products.mm
    bmm = products.bmm
    mv = products.mv
    dot = products.dot
    outer = products.outer

    # Reductions
    sum = reductions.sum
    prod = reductions.prod
    mean = reductions.mean
    var = reductions.var
    std = reductions.std
    norm = reductions.norm
    logsumexp = reductions.logsumexp
    amax = reductions.amax
    amin = reductions.amin
    any = reductions.any
    all = reductions.all
    count_nonzero = reductions.count_nonzero
    cumsum = reductions.cumsum

    # Order
    max = ordering.max
    min = ordering.min
    argmax = ordering.argmax
    argmin = ordering.argmin
    median = ordering.median
    sort = ordering.sort
    argsort = ordering.argsort
    topk = ordering.topk
    unique = ordering.unique
    bincount = ordering.bincount
    nonzero = ordering.nonzero

    # Shape
    view = shapes.view
    view_as = shapes.view_as
    reshape = shapes.reshape
    reshape_as = shapes.reshape_as
    flatten = shapes.flatten
    ravel = shapes.ravel
    unflatten = shapes.unflatten
    squeeze = shapes.squeeze
    unsqueeze = shapes.unsqueeze
    permute = shapes.permute
    transpose = shapes.transpose
    swapaxes = shapes.swapaxes
    t = shapes.t
    movedim = shapes.movedim
    expand = shapes.expand
    expand_as = shapes.expand_as
    broadcast_to = shapes.broadcast_to
    repeat = shapes.repeat
    tile = shapes.tile
    flip = shapes.flip
    roll = shapes.roll
    select = shapes.select
    narrow = shapes.narrow
    split = shapes.split
    chunk = shapes.chunk
    unbind = shapes.unbind

    # Indexing
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    gather = indexing.gather
    scatter = indexing.scatter
    scatter_ = indexing.scatter_
    scatter_add = indexing.scatter_add
    index_select = indexing.index_select
    index_add = indexing.index_add
    masked_select = indexing.masked_select
    repeat_interleave = indexing.repeat_interleave
    tril = indexing.tril
    triu = indexing.triu
    diag = indexing.diag

    # Gradients
    backward = gradients.backward
    requires_grad_ = gradients.requires_grad_
    retain_grad = gradients.retain_grad
    register_hook = gradients.register_hook
    detach_ = gradients.detach_

    # Conversion
    clone = conversion.clone
    detach = conversion.detach
    contiguous = conversion.contiguous
    is_contiguous = conversion.is_contiguous
    is_floating_point = conversion.is_floating_point
    numel = conversion.numel
    nelement = conversion.numel
    to = conversion.to
    type = conversion.as_type
    type_as = conversion.type_as
    cpu = conversion.cpu
    cuda = conversion.cuda
    item = conversion.item
    tolist = conversion.tolist
    numpy = conversion.numpy
    __array__ = conversion.array
    __dlpack__ = conversion.dlpack
    __dlpack_device__ = conversion.dlpack_device
    float = conversion.caster(dtypes.float32)
    double = conversion.caster(dtypes.float64)
    half = conversion.caster(dtypes.float16)
    long = conversion.caster(dtypes.int64)
    int = conversion.caster(dtypes.int32)
    short = conversion.caster(dtypes.int16)
    byte = conversion.caster(dtypes.uint8)
    bool = conversion.caster(dtypes.bool)

    # New tensors
    new_tensor = creation.inheriting(creation.tensor)
    new_empty = creation.inheriting(creation.empty)
    new_zeros = creation.inheriting(creation.zeros)
    new_ones = creation.inheriting(creation.ones)
    new_full = creation.inheriting(creation.full)
    bernoulli = sampling.bernoulli
    multinomial = sampling.multinomial

    # In place
    copy_ = inplace.copy_
    fill_ = inplace.fill_
    zero_ = inplace.zero_
    uniform_ = inplace.uniform_
    normal_ = inplace.normal_
    bernoulli_ = inplace.bernoulli_
    random_ = inplace.random_
    squeeze_ = inplace.reshaping(shapes.squeeze)
    unsqueeze_ = inplace.reshaping(shapes.unsqueeze)
    add_ = inplace.add_
    sub_ = inplace.sub_
    mul_ = inplace.operator("mul")
    div_ = in_place(arithmetic.div)
    pow_ = in_place(arithmetic.pow)
    addcmul_ = in_place(arithmetic.addcmul)
    addcdiv_ = in_place(arithmetic.addcdiv)
    lerp_ = in_place(arithmetic.lerp)
    clamp_ = in_place(arithmetic.clamp)
    clamp_min_ = in_place(arithmetic.clamp_min)
    clamp_max_ = in_place(arithmetic.clamp_max)
    clip_ = in_place(arithmetic.clip)
    masked_fill_ = in_place(arithmetic.masked_fill)
    neg_ = in_place(maths.neg)
    abs_ = in_place(maths.abs)
    square_ = in_place(maths.square)
    sign_ = in_place(maths.sign)
    floor_ = in_place(maths.floor)
    ceil_ = in_place(maths.ceil)
    round_ = in_place(maths.round)
    reciprocal_ = in_place(maths.reciprocal)
    sqrt_ = in_place(maths.sqrt)
    rsqrt_ = in_place(maths.rsqrt)
    exp_ = in_place(maths.exp)
    log_ = in_place(maths.log)
    sin_ = in_place(maths.sin)
    cos_ = in_place(maths.cos)
    tanh_ = in_place(maths.tanh)
    sigmoid_ = in_place(maths.sigmoid)
    relu_ = in_place(maths.relu)
    nan_to_num_ = in_place(maths.nan_to_num)
    scatter_add_ = in_place(indexing.scatter_add)
    index_add_ = in_place(indexing.index_add)

    # Operators
    __add__, __radd__, __iadd__ = inplace.operators("add")
    __sub__, __rsub__, __isub__ = inplace.operators("sub")
    __mul__, __rmul__, __imul__ = inplace.operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = inplace.operators("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = inplace.operators("floor_divide")
    __mod__, __rmod__, __imod__ = inplace.operators("remainder")
    __pow__, __rpow__, __ipow__ = inplace.operators("pow")
    __and__, __rand__, __iand__ = inplace.operators("bitwise_and")
    __or__, __ror__, __ior__ = inplace.operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = inplace.operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = inplace.operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = inplace.operators("bitwise_right_shift")
    __lt__ = arithmetic.operator("lt")
    __le__ = arithmetic.operator("le")
    __gt__ = arithmetic.operator("gt")
    __ge__ = arithmetic.operator("ge")
    __eq__ = arithmetic.operator("eq")  # type: ignore[assignment]
    __ne__ = arithmetic.operator("ne")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = maths.neg, maths.abs, maths.bitwise_not
    __matmul__ = products.matmul
